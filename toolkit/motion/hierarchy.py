"""A source skeleton's joint tree, searchable by normalised joint names."""

import itertools
import re
from collections.abc import Iterable

import numpy as np

_TOKEN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_SIDE_TOKENS = dict.fromkeys(("left", "l", "lf", "lft"), "Left") | dict.fromkeys(("right", "r", "rt"), "Right")
_SIDED_PART = "(?:hand|wrist|foot|ankle)"
_UNSEPARATED_SIDE = re.compile(f"(left|right|l|r){_SIDED_PART}.*|{_SIDED_PART}(left|right|l|r)")
_CONTROL_TOKENS = {"ik", "pole", "target", "ctrl", "mch", "socket", "weapon", "prop"}
# Rigify attaches these deform bones with constraints, so an exported file does not have them as children.
_RIGIFY_PARENTS = {
    f"DEF-{child}.{side}": f"DEF-{parent.format(side)}"
    for child, parent in (("thigh", "spine"), ("shoulder", "spine.003"), ("upper_arm", "shoulder.{}"))
    for side in "LR"
}


class Hierarchy:
    def __init__(self, names: list[str], parents: list[int], positions: np.ndarray) -> None:
        """`positions` [J, 3] are from any one frame."""
        if "DEF-hand.L" in names:
            names, parents = _connect_rigify_bones(names, parents)
        self.names = names
        self.parents = parents
        self.positions = positions
        tokens = [[token.lower() for token in _TOKEN.findall(re.split("[:|]", name)[-1])] for name in names]
        self.sides = list(map(_find_side, tokens))
        # A character's name as a prefix, such as "Armature" or "Chandler", must not match a body part.
        columns = zip(*itertools.compress(tokens, self.sides), strict=False)
        prefix = [column[0] for column in itertools.takewhile(lambda column: len(set(column)) == 1, columns)]
        tokens = [row[len(prefix) :] if row[: len(prefix)] == prefix else row for row in tokens]
        # Lower case, without namespace, prefix, side or separators; empty for a helper joint.
        self.keys = [
            "" if _is_helper(name, row) else "".join(token for token in row if token not in _SIDE_TOKENS)
            for name, row in zip(names, tokens, strict=True)
        ]
        self.paths = [_get_path(parents, joint) for joint in range(len(names))]  # from a root to each joint

    def filter_joints(self, joints: Iterable[int], pattern: str) -> list[int]:
        return [joint for joint in joints if re.search(pattern, self.keys[joint])]

    def find_joint(self, pattern: str, side: str | None) -> int | None:
        """Return the first match along the deepest branch, because controls of the same name are nearer the root."""
        matches = [joint for joint in self.filter_joints(range(len(self.names)), pattern) if self.sides[joint] == side]
        return self.find_deepest(joint for joint in matches if set(matches).isdisjoint(self.paths[joint][:-1]))

    def find_deepest(self, joints: Iterable[int]) -> int | None:
        return max(joints, key=lambda joint: len(self.paths[joint]), default=None)

    def find_common_ancestor(self, first: int, second: int) -> int:
        common = [joint for joint in self.paths[first] if joint in self.paths[second]]
        if not common:
            raise ValueError(f"its joints {self.names[first]} and {self.names[second]} are not in one skeleton")
        return common[-1]

    def get_chain(self, ancestor: int, joint: int) -> list[int]:
        """Return the joints below `ancestor` down to `joint`, inclusive."""
        return self.paths[joint][len(self.paths[ancestor]) :]

    def get_descendants(self, joint: int) -> list[int]:
        return [other for other, path in enumerate(self.paths) if joint in path[:-1]]

    def measure_length(self, *joints: int) -> float:
        """Return the length of the polyline through `joints`, in the file's units."""
        return float(np.linalg.norm(np.diff(self.positions[list(joints)], axis=0), axis=1).sum())


def _is_helper(name: str, tokens: list[str]) -> bool:
    """Controls, twist bones, and the "__" joints that Blender's BVH exporter adds between disconnected bones."""
    is_twist = any("twist" in token or token.endswith("roll") for token in tokens)
    return is_twist or name.startswith("__") or not _CONTROL_TOKENS.isdisjoint(tokens)


def _find_side(tokens: list[str]) -> str | None:
    for token in reversed(tokens):
        match = _UNSEPARATED_SIDE.fullmatch(token)
        if side := _SIDE_TOKENS.get((match[1] or match[2]) if match else token):
            return side
    return None


def _get_path(parents: list[int], joint: int) -> list[int]:
    path = [joint]
    while parents[path[-1]] >= 0:
        path.append(parents[path[-1]])
        if len(path) > len(parents):
            raise ValueError("its joints form a cycle")
    return path[::-1]


def _connect_rigify_bones(names: list[str], parents: list[int]) -> tuple[list[str], list[int]]:
    """Join the deform bones into one tree. Every other bone becomes a root without a name."""
    names = [name if name.startswith("DEF-") else "" for name in names]
    connected = [-1] * len(names)
    for joint, name in enumerate(names):
        if _RIGIFY_PARENTS.get(name) in names:
            connected[joint] = names.index(_RIGIFY_PARENTS[name])
        elif name:
            connected[joint] = next((other for other in _get_path(parents, joint)[-2::-1] if names[other]), -1)
    return names, connected
