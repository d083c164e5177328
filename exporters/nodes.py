"""An asset's extra nodes: collecting them from a scene graph, and re-parenting them when the skeleton changes."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from exporters.asset import MAX_NODES, Asset, Collider, Json, Mesh, Node, Skeleton, check_limit, log
from exporters.clips import remove_scale

SAME_JOINT_METRES = 1e-4  # joints of two rigs correspond if their bind positions are this close


class NodeCollector:
    """Builds `Asset.nodes` from a file's nodes, visited parents first. A key identifies a node in the file."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        # For each key, the `Node.parent` of its children, and the transform from their parent in the file to that one.
        self._anchors: dict[Hashable, tuple[int | str | None, np.ndarray]] = {}

    def add_joint(self, key: Hashable, name: str, joint_to_world: np.ndarray) -> None:
        """Register a joint. The skeleton is rigid, so its scale moves into its children."""
        self._anchors[key] = name, np.linalg.inv(remove_scale(joint_to_world[None])[0]) @ joint_to_world

    def skip_node(self, key: Hashable, parent_key: Hashable, node_to_parent: np.ndarray) -> None:
        """Register a node that is not kept. Its transform moves into its children."""
        parent, offset = self._anchors.get(parent_key, (None, np.eye(4)))
        self._anchors[key] = parent, offset @ node_to_parent

    def add_node(
        self,
        key: Hashable,
        parent_key: Hashable,
        node_to_parent: np.ndarray,
        name: str,
        meshes: Sequence[Mesh],
        properties: Json,
    ) -> None:
        """Keep a node. An unregistered `parent_key` means the scene."""
        parent, offset = self._anchors.get(parent_key, (None, np.eye(4)))
        check_limit(len(self.nodes) + 1, MAX_NODES, "nodes")
        self._anchors[key] = len(self.nodes), np.eye(4)
        self.nodes.append(Node(name, parent, offset @ node_to_parent, tuple(meshes), properties))

    def attach_mesh(self, key: Hashable, mesh: Mesh) -> bool:
        """Add `mesh` to the node `key` and return True, if that node was kept."""
        index, offset = self._anchors[key]
        if not isinstance(index, int) or not np.array_equal(offset, np.eye(4)):
            return False
        self.nodes[index] = replace(self.nodes[index], meshes=(*self.nodes[index].meshes, mesh))
        return True


def replace_skeleton(asset: Asset, skeleton: Skeleton) -> Asset:
    """Return `asset` on another rig of the same bind pose, with all that names a joint. Skins are unchanged.

    A node whose joint has no counterpart, by name or position, moves to that of the nearest ancestor. It keeps its
    world transform.
    """
    if (source := asset.skeleton) is None:
        return replace(asset, skeleton=skeleton)
    distances = np.linalg.norm(source.joint_to_world[:, None, :3, 3] - skeleton.joint_to_world[:, :3, 3], axis=2)
    properties = {owner: values for owner, values in asset.properties.items() if not owner.startswith("joint/")}
    targets: list[int] = []
    for name, parent, row in zip(source.names, source.parents, distances, strict=True):
        target = skeleton.names.index(name) if name in skeleton.names else int(row.argmin())
        values = asset.properties.get(f"joint/{name}")
        if name not in skeleton.names and row[target] > SAME_JOINT_METRES:
            target = targets[parent] if parent >= 0 else 0
            if values:
                log.warning("the extras of joint %s are omitted: the new skeleton has no such joint", name)
        elif values:
            properties[f"joint/{skeleton.names[target]}"] = values
        targets.append(target)

    def find_counterpart(name: str) -> tuple[str, np.ndarray]:
        """Return the new joint's name, and the transform [4, 4] from the old joint's frame to its frame."""
        joint = source.names.index(name)
        offset = np.linalg.inv(skeleton.joint_to_world[targets[joint]]) @ source.joint_to_world[joint]
        return skeleton.names[targets[joint]], offset

    nodes = list(asset.nodes)
    for index, node in enumerate(nodes):
        if isinstance(node.parent, str):
            name, offset = find_counterpart(node.parent)
            nodes[index] = replace(node, parent=name, node_to_parent=offset @ node.node_to_parent)
    colliders = []
    for collider in asset.colliders:
        name, offset = find_counterpart(collider.joint)
        start, end = (np.array([collider.start, collider.end]) @ offset[:3, :3].T + offset[:3, 3]).tolist()
        colliders.append(Collider(name, collider.radius, tuple(start), tuple(end)))
    chains = []
    for chain in asset.spring_chains:
        joints = tuple(find_counterpart(name)[0] for name in chain.joints)
        if len(set(joints)) == len(joints):
            chains.append(replace(chain, joints=joints))
        else:
            log.warning("the spring chain %s is omitted: the new skeleton lacks its joints", chain.name)
    asset = replace(asset, colliders=tuple(colliders), spring_chains=tuple(chains))
    return replace(asset, skeleton=skeleton, nodes=tuple(nodes), properties=properties)
