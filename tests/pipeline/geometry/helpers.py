"""Edits of the example's observation, and cameras, for the tests of the geometry, texture and postprocess stages."""

from dataclasses import replace

import cv2
import numpy as np

from toolkit.geometry.camera import Camera

GREEN = (0, 255, 0)


def add_green_polygon(observation, fit, world_corners, layer, limb):
    """Return `observation` with a labelled green polygon in its colour, matte and label images."""
    mask = np.zeros(observation.matte.shape, np.uint8)
    cv2.fillPoly(mask, [fit.camera.project(np.array(world_corners, float))[0].astype(np.int32)], 1)
    mask = mask > 0
    return replace(
        observation,
        colour=np.where(mask[..., None], np.uint8(GREEN), observation.colour),
        matte=np.maximum(observation.matte, mask),
        layer=np.where(mask, np.uint8(layer), observation.layer),
        limb=np.where(mask, np.uint8(limb), observation.limb),
    )


def create_orbit_camera(azimuth_deg, elevation_deg=0):
    return Camera.from_orbit((0, 0.87, 0), 4, azimuth_deg, elevation_deg, focal_px=1000, width=500, height=500)


def erode_mask(mask):
    return cv2.erode(mask.view(np.uint8), np.ones((3, 3))) > 0
