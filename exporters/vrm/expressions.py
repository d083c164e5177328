"""VRM expressions as mixtures of ARKit blendshapes and visemes."""

from collections.abc import Mapping, Sequence

from exporters.asset import Json

# Weights by the start of a blendshape's name, which selects both sides.
PRESETS = {
    "blink": {"eyeBlink": 1.0},
    "blinkLeft": {"eyeBlinkLeft": 1.0},
    "blinkRight": {"eyeBlinkRight": 1.0},
    "aa": {"viseme_aa": 1.0},
    "ih": {"viseme_ih": 1.0},
    "ou": {"viseme_ou": 1.0},
    "ee": {"viseme_E": 1.0},
    "oh": {"viseme_oh": 1.0},
    "happy": {"mouthSmile": 0.9, "cheekSquint": 0.5, "eyeSquint": 0.3},
    "angry": {"browDown": 1.0, "noseSneer": 0.5, "mouthFrown": 0.4, "mouthPress": 0.4},
    "sad": {"browInnerUp": 1.0, "mouthFrown": 0.8},
    "relaxed": {"mouthSmile": 0.35, "eyeSquint": 0.3},
    "surprised": {"eyeWide": 0.8, "browInnerUp": 0.8, "browOuterUp": 0.8, "jawOpen": 0.35},
}


def create_expressions(target_names: Mapping[int, Sequence[str]]) -> Json:
    """Return the presets that the nodes' morph targets allow, and a custom expression for each target."""
    targets = [(node, index, name) for node, names in target_names.items() for index, name in enumerate(names)]
    expressions: Json = {"preset": {}, "custom": {}}
    for node, index, name in targets:
        weights = {
            ("preset", preset): w for preset, mix in PRESETS.items() for s, w in mix.items() if name.startswith(s)
        }
        weights["preset" if name in PRESETS else "custom", name] = 1.0
        for (group, expression), weight in weights.items():
            entry = expressions[group].setdefault(expression, {"morphTargetBinds": []})
            entry["morphTargetBinds"].append({"node": node, "index": index, "weight": weight})
    return expressions
