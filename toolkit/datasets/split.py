"""Identities and outfits that nothing is ever trained or tuned on. Changing these lists voids every trained weight."""

from pathlib import Path

# Characters are named IDENTITY_OUTFIT.glb.
HELD_OUT_IDENTITIES = frozenset(
    {"AIAN_M_2", "Asian_F_2", "Black_F_3", "Black_M_2", "Hispanic_F_3", "MENA_M_3", "White_F_1", "White_M_2"}
)
HELD_OUT_CHARACTER_OUTFITS = frozenset({"Util"})

HELD_OUT_ROCKETBOX = frozenset(
    {
        *(f"female-adult-{number}" for number in ("05", "10", "12", "16")),
        *(f"male-adult-{number}" for number in ("03", "12", "16")),
        *("female-party-01", "medical-female-02", "business-male-05"),
    }
)

# Directory and file names in the wardrobe.
HELD_OUT_WARDROBE = frozenset(
    {
        *("male_casualsuit03", "female_casualsuit02", "F_Dress_04", "JeansSkirt", "VNeckTop"),
        *("shoes04", "bob01", "short03"),
        *("toigo_fisherman_sweater", "elvs_jeans_bootcut", "mindfront_f_dress_09", "elvs_pencil_skirt"),
        *("toigo_male_suit_3", "elvs_wavy_bob"),
        *("young_darkskinned_male_diffuse", "middleage_lightskinned_female_diffuse2"),
        *("young_lightskinned_male_diffuse3", "middleage_darkskinned_female_diffuse"),
    }
)


def is_held_out(path: Path) -> bool:
    """Whether a character's file, or a wardrobe item's directory or file, is kept for evaluation."""
    identity, _, outfit = path.stem.rpartition("_")
    is_listed = path.stem in HELD_OUT_WARDROBE | HELD_OUT_ROCKETBOX
    return is_listed or identity in HELD_OUT_IDENTITIES or outfit in HELD_OUT_CHARACTER_OUTFITS


def list_character_files(directory: Path, *, held_out: bool) -> list[Path]:
    return [path for path in sorted(directory.glob("*.glb")) if is_held_out(path) == held_out]
