"""Samples fully clothed adults, from library garments and from cloth cut to the body. Lengths are in metres."""

import re
from dataclasses import replace

import numpy as np

from exporters.asset import Mesh
from toolkit.datasets.clipping import clip_mesh, keep_triangles
from toolkit.datasets.people.footwear import sample_footwear
from toolkit.datasets.people.garment_library import GarmentLibrary
from toolkit.datasets.people.headwear import HeadSampler, build_neck_roll
from toolkit.datasets.people.person import Fabric, LabelledMesh, Person, Skirt
from toolkit.datasets.people.tailoring import GarmentFitter, split_at_height
from toolkit.datasets.people.textures import read_rgb
from toolkit.datasets.sampling import RandomSampler
from toolkit.pipeline.preprocess.observation import Layer

MENS_SUITS = (*(f"male_casualsuit0{n}" for n in range(1, 7)), "male_elegantsuit01")
WOMENS_SUITS = ("female_casualsuit01", "female_casualsuit02", "female_sportsuit01")
JACKET_SUITS = ("male_elegantsuit01", "male_casualsuit05", "male_casualsuit01")
BLOUSES = ("Sleeveless", "Tank_Top_01", "VNeckTop", "short_tail_camo_tee", "female_elegantsuit01")
JEANS = ("Tightjeans", "ShortJeans")
SKIRTS = ("JeansSkirt", "miniskirt")
DRESSES = ("F_Dress_01", "F_Dress_02", "F_Dress_03", "F_Dress_04", "TubeDress")
OPEN_TOPS = ("elvs_hooded_sweat_jacket1", "mindfront_cardigan_long_open_front")
_EXCLUDED_ITEMS = re.compile("disco_top|cut_out|cardigan|worksuit")  # they cover too little, or span two layers
_MENSWEAR = re.compile(r"(^|_)(male|m)_|_male$|^toigo_suit|sweat|lusekofta|striped|t-shirt|cargo|wool")

Outfit = tuple[list[LabelledMesh], Skirt | None]  # garments from the inside out


def sample_person(library: GarmentLibrary, rng: RandomSampler) -> Person:
    """Sample a body from the library's bank, and dress it from head to foot."""
    body = library.bodies.sample_body(rng)
    fitter = GarmentFitter(library, body, rng)
    garments, skirt = _OutfitSampler(fitter).sample_outfit()
    footwear = sample_footwear(fitter)
    skin = library.load_base_group("body").fit_to_body(body)
    skin = replace(skin, texture=read_rgb(rng.sample_item(library.list_skins(body.feminine))))
    stature = float(skin.positions[:, 1].max())
    if footwear.hides_feet:
        skin = keep_triangles(skin, (skin.positions[skin.triangles, 1] > fitter.ankle_y - 0.02).any(axis=1))

    eyes = library.eyes.fit_to_body(body)
    eye = eyes.positions[eyes.positions[:, 0] > 0].mean(axis=0)
    top = next(piece for piece in reversed(garments) if piece.layer in (Layer.INNER_TOP, Layer.OUTER_TOP))
    on_shoulders, on_head = HeadSampler(fitter, skin, eye).sample_head(top.fabric)
    if not on_shoulders and rng.sample_bernoulli(0.14):
        on_head.append(build_neck_roll(fitter, top))
    layered = [LabelledMesh(skin, Layer.SKIN, Fabric.SKIN), *footwear.pieces, *garments, *on_shoulders]
    layered = fitter.resolve_intersections([piece for piece in layered if len(piece.mesh.triangles)])
    pieces = [*layered, LabelledMesh(eyes, Layer.SKIN, Fabric.EYES), *on_head]
    return Person(
        tuple(piece for piece in pieces if len(piece.mesh.triangles)),
        body.joint_to_world,
        stature,
        body.feminine,
        skirt,
        eye,
        body.shape,
        footwear.heel_degrees,
    )


class _OutfitSampler:
    def __init__(self, fitter: GarmentFitter) -> None:
        self.fitter = fitter
        self.rng = fitter.rng
        self.feminine = fitter.body.feminine

    def sample_outfit(self) -> Outfit:
        weights = {  # for women, and for men
            self._sample_trouser_outfit: (4.4, 7.6),
            self._sample_suit_outfit: (0.5, 1.1),
            self._sample_skirt_outfit: (2.0, 0.0),
            self._sample_dress_outfit: (2.6, 0.3),
            self._sample_coat_outfit: (1.2, 1.3),
        }
        return self.rng.sample_weighted({method: pair[not self.feminine] for method, pair in weights.items()})()

    def _sample_trouser_outfit(self) -> Outfit:
        jacket = [self._sample_jacket()] if self.rng.sample_bernoulli(0.3) else []
        trousers = self._sample_trousers()
        shirt = self._sample_shirt(under_jacket=bool(jacket))
        if self.rng.sample_bernoulli(0.2):
            return [_shorten_top(shirt, trousers.mesh.positions[:, 1].max() - 0.07), trousers, *jacket], None
        return [trousers, shirt, *jacket], None

    def _sample_suit_outfit(self) -> Outfit:
        suit = self._fit_from_category("suits")
        trousers, top = (self.fitter.select_panels(suit, upper=upper) for upper in (False, True))
        fabric = Fabric.JACKET if self.rng.sample_bernoulli(0.6) else Fabric.TROUSERS
        return [
            LabelledMesh(trousers, Layer.TROUSERS, fabric, (Layer.SKIRT, Layer.OUTER_TOP)),
            LabelledMesh(top, Layer.OUTER_TOP, Fabric.JACKET, (Layer.INNER_TOP,)),
        ], None

    def _sample_skirt_outfit(self) -> Outfit:
        jacket = [self._sample_jacket()] if self.rng.sample_bernoulli(0.18) else []
        leggings = self._sample_leggings(Fabric.SKIRT)
        shirt = self._sample_shirt(under_jacket=bool(jacket))
        if self.rng.sample_bernoulli(0.4):
            skirt = self.fitter.fit_item(SKIRTS + self.fitter.library.list_category("skirts"))
            return [leggings, LabelledMesh(skirt, Layer.SKIRT, Fabric.SKIRT), shirt, *jacket], None
        return [leggings, _shorten_top(shirt, self.fitter.waist_y - 0.05), *jacket], self._sample_skirt(Fabric.SKIRT)

    def _sample_dress_outfit(self) -> Outfit:
        fitter = self.fitter
        leggings = self._sample_leggings(Fabric.SHIRT)
        if self.feminine and self.rng.sample_bernoulli(0.5):
            dress = fitter.fit_item(DRESSES) if self.rng.sample_bernoulli(0.2) else self._fit_from_category("dresses")
            bodice, skirt = split_at_height(dress, fitter.waist_y)
            halves = (bodice, Layer.INNER_TOP), (skirt, Layer.SKIRT)
            return [leggings, *(LabelledMesh(mesh, layer, Fabric.SHIRT) for mesh, layer in halves)], None
        return [leggings, _shorten_top(self._sample_shirt(), fitter.waist_y - 0.05)], self._sample_skirt(Fabric.SHIRT)

    def _sample_coat_outfit(self) -> Outfit:
        uniform = self.rng.uniform
        waist_y = self.fitter.waist_y
        gap = uniform(0.02, 0.1) if self.rng.sample_bernoulli(0.6) else 0
        hem_y = self.fitter.knee_y + uniform(-0.25, 0.18)
        tails = Skirt(
            Fabric.JACKET, waist_y, hem_y, uniform(0.04, 0.28), 1, gap * 6, uniform(0.03, 0.12), self._sample_seed()
        )
        coat = _shorten_top(self._sample_jacket(gap), waist_y - 0.05)
        return [self._sample_trousers(), self._sample_shirt(under_jacket=True), coat], tails

    def _sample_skirt(self, fabric: Fabric) -> Skirt:
        uniform = self.rng.uniform
        hem_y = max(uniform(-0.12, self.fitter.hips_y - 0.2), 0.01)
        flare = self.rng.sample_weighted({uniform(0, 0.12): 3, uniform(0.12, 0.35): 4, uniform(0.35, 0.62): 1.6})
        exponent = self.rng.log_uniform(0.5, 1.8)
        fold_depth = uniform(0.02, 0.1) + 0.3 * flare
        return Skirt(fabric, self.fitter.waist_y, hem_y, flare, exponent, 0, fold_depth, self._sample_seed())

    def _sample_shirt(self, *, under_jacket: bool = False) -> LabelledMesh:
        fitter = self.fitter
        uniform = self.rng.uniform
        source = self.rng.sample_weighted({"top": 5, "suit": 2.5, "cut": 2.5})
        if source == "top":
            top = self._fit_from_category("tops")
        elif source == "suit":
            names = WOMENS_SUITS + BLOUSES + MENS_SUITS[:4] if self.feminine else MENS_SUITS
            top = fitter.select_panels(fitter.fit_item(names), upper=True)
        else:
            sleeves = {uniform(-0.08, 0): 1.3, uniform(0.2, 0.45): 3, uniform(0.55, 0.8): 1.5, 0.98: 4.5}
            hem_y = fitter.hips_y + uniform(-0.1, 0.06)
            top = fitter.cut_top(self.rng.sample_weighted(sleeves), hem_y, uniform() ** 2 * 0.11)
        loose = not under_jacket and self.rng.sample_bernoulli(0.5)
        top = fitter.offset_top(top, uniform(0.004, 0.022) if loose else 0.002, loose=loose)
        may_be_jacket = source == "suit" and not under_jacket
        return LabelledMesh(top, Layer.INNER_TOP, Fabric.SHIRT, (Layer.OUTER_TOP,) if may_be_jacket else ())

    def _sample_jacket(self, gap: float | None = None) -> LabelledMesh:
        """`gap` is half the width of the opening at the front."""
        fitter = self.fitter
        uniform = self.rng.uniform
        source = self.rng.sample_weighted({"suit": 5, "top": 1.5, "cut": 3})
        if source == "suit":
            suit = fitter.fit_item(JACKET_SUITS) if self.rng.sample_bernoulli(0.5) else self._fit_from_category("suits")
            top = fitter.select_panels(suit, upper=True)
        elif source == "top":
            top = split_at_height(fitter.fit_item(OPEN_TOPS), fitter.hips_y - uniform(0, 0.14))[0]
        else:
            sleeve_fraction = 0.98 if self.rng.sample_bernoulli(0.85) else 0
            top = fitter.cut_top(sleeve_fraction, fitter.hips_y + uniform(-0.12, 0.08), 0)
        top = fitter.offset_top(top, uniform(0.01, 0.03), loose=True)
        x, y, z = top.positions.T
        gap = uniform(0.01, 0.09) if gap is None else gap
        lapels = (y - fitter.body.get_joint_position("Spine2")[1] + 0.1).clip(0) * uniform(0, 0.25)
        top = clip_mesh(top, np.maximum(abs(x) - gap - lapels + 1e-4, 0.03 - z))
        return LabelledMesh(top, Layer.OUTER_TOP, Fabric.JACKET)

    def _sample_trousers(self) -> LabelledMesh:
        fitter = self.fitter
        rng = self.rng
        source = rng.sample_weighted({"trousers": 5, "suit": 3, "cut": 2})
        if source == "trousers":
            legs = self._fit_from_category("trousers")
        elif source == "suit":
            names = WOMENS_SUITS + JEANS + MENS_SUITS[:4] if self.feminine else MENS_SUITS
            legs = fitter.select_panels(fitter.fit_item(names), upper=False)
        else:
            legs = fitter.cut_trousers(fitter.ankle_y + rng.uniform(0, 0.04))
        if rng.sample_bernoulli(0.2):
            legs = clip_mesh(legs, legs.positions[:, 1] - rng.uniform(fitter.ankle_y + 0.05, fitter.hips_y - 0.2))
        leg_fraction = ((fitter.hips_y + 0.05 - legs.positions[:, 1]) / fitter.hips_y).clip(0, 1)
        flare = rng.uniform(0.02, 0.06) * leg_fraction ** rng.uniform(0.5, 2) * rng.sample_bernoulli(0.15)
        looseness = rng.uniform(0, 0.02) * (4 * leg_fraction).clip(0, 1) * rng.sample_bernoulli(0.5)
        return LabelledMesh(fitter.offset_garment(legs, 0.003 + looseness + flare), Layer.TROUSERS, Fabric.TROUSERS)

    def _sample_leggings(self, skirt_fabric: Fabric) -> LabelledMesh:
        """Worn under every skirt, and mostly too short to show."""
        fitter = self.fitter
        if self.rng.sample_bernoulli(0.15):
            leggings = fitter.offset_garment(fitter.cut_trousers(fitter.ankle_y), 0.002)
            return LabelledMesh(leggings, Layer.TROUSERS, Fabric.TROUSERS)
        shorts = fitter.offset_garment(fitter.cut_trousers(fitter.hips_y - 0.17), 0.002)
        return LabelledMesh(shorts, Layer.SKIRT, skirt_fabric, (Layer.TROUSERS,))

    def _fit_from_category(self, category: str) -> Mesh:
        names = (name for name in self.fitter.library.list_category(category) if not _EXCLUDED_ITEMS.search(name))
        return self.fitter.fit_item(tuple(name for name in names if self.feminine or _MENSWEAR.search(name)))

    def _sample_seed(self) -> int:
        return int(self.rng.integers(1 << 31))


def _shorten_top(top: LabelledMesh, hem_y: float) -> LabelledMesh:
    return replace(top, mesh=split_at_height(top.mesh, hem_y)[0])
