"""A ray caster for the room of 3D Shapes: one solid on a floor, between walls, under a sky.

x points right, y to the back wall and z up. The solid stands on the origin, and the camera circles it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]

SIDE = 64
SOLIDS = ("cube", "cylinder", "sphere", "capsule")
# A rotated grid of four rays to a pixel smooths near-level edges better than a square one.
_SUBPIXELS = np.array([(0.375, 0.125), (0.875, 0.375), (0.125, 0.625), (0.625, 0.875)], np.float32)


@dataclass(frozen=True)
class Studio:
    """Sizes and lights, fitted by least squares to the scenes that illustrate the published data set."""

    camera_distance: float = 3.185
    camera_height: float = 1.005
    camera_pitch: float = 0.043
    focal_length: float = 76.697  # In pixels.
    room_half_width: float = 3.25
    wall_height: float = 1.98
    # The solids at scale 1.
    cube_half_side: float = 0.408
    cylinder_radius: float = 0.449
    cylinder_height: float = 0.932
    sphere_radius: float = 0.49
    capsule_radius: float = 0.389
    capsule_height: float = 1.609
    # The way to the lamp, for each unit upwards.
    lamp_x: float = -0.298
    lamp_y: float = 0.101
    # Brightness, where 1 is the pure hue.
    left_wall: float = 0.673
    back_wall: float = 0.99
    right_wall: float = 0.645
    floor_centre: float = 1.059
    floor_falloff: float = 0.034
    floor_shadow: float = 0.325
    ambient: float = 0.499
    headlight: float = 0.462
    lamplight: float = 0.932
    gloss: float = 0.181


STUDIO = Studio()


def cast(solid: str, scale: float, degrees: float, studio: Studio = STUDIO) -> Array:
    """Return how much of five colours each pixel takes: the floor's, the wall's, the solid's, the sky's and white."""
    eye, rays = _camera(np.radians(degrees), studio)
    layers = np.zeros((5, rays.shape[1]), np.float32)
    # Rays that miss, or run along a surface, give NaN and infinity, and both then fail every comparison.
    with np.errstate(divide="ignore", invalid="ignore"):
        to_solid = _to_solid(solid, scale, eye, rays, studio)
        to_floor = np.where(rays[2] < 0, -eye[2] / rays[2], np.inf)
        to_side, to_back = (np.copysign(np.float32(studio.room_half_width), rays[:2]) - eye[:2]) / rays[:2]
        to_wall = np.minimum(to_side, to_back)

        on_solid = np.isfinite(to_solid)
        on_floor = ~on_solid & (to_floor < to_wall)
        on_sky = ~on_solid & (eye[2] + to_wall * rays[2] > studio.wall_height)
        on_wall = ~(on_solid | on_floor | on_sky)

        side_wall = np.where(rays[0] < 0, studio.left_wall, studio.right_wall)
        layers[0, on_floor] = _floor_light(solid, scale, eye + to_floor[on_floor] * rays[:, on_floor], studio)
        layers[1] = on_wall * np.where(to_back < to_side, studio.back_wall, side_wall)
        normals = _normals(solid, scale, eye + to_solid[on_solid] * rays[:, on_solid], studio)
        layers[2, on_solid], layers[4, on_solid] = _solid_light(normals, -rays[:, on_solid], studio)
        layers[3] = on_sky
    return layers.reshape(5, len(_SUBPIXELS), SIDE, SIDE).mean(1)


def _camera(turn: float, studio: Studio) -> tuple[Array, Array]:
    """Return the eye, shaped (3, 1), and a unit ray for each subpixel, shaped (3, rays)."""
    level = np.array([np.sin(-turn), np.cos(turn), 0])
    right = np.array([level[1], -level[0], 0])
    ahead = level * np.cos(studio.camera_pitch) - [0, 0, np.sin(studio.camera_pitch)]
    eye = -studio.camera_distance * level + [0, 0, studio.camera_height]
    rows, columns = np.mgrid[:SIDE, :SIDE].astype(np.float32) - SIDE / 2
    across, down = (columns + _SUBPIXELS[:, :1, None]).ravel(), (rows + _SUBPIXELS[:, 1:, None]).ravel()
    on_screen = np.stack([across, down, np.full_like(down, studio.focal_length)])
    rays = np.stack([right, np.cross(ahead, right), ahead], 1).astype(np.float32) @ on_screen
    return eye[:, None].astype(np.float32), _unit(rays)


def _extent(solid: str, scale: float, studio: Studio) -> tuple[float, float]:
    """Return the solid's half width and its height."""
    half_width, height = {
        "cube": (studio.cube_half_side, 2 * studio.cube_half_side),
        "cylinder": (studio.cylinder_radius, studio.cylinder_height),
        "sphere": (studio.sphere_radius, 2 * studio.sphere_radius),
        "capsule": (studio.capsule_radius, studio.capsule_height),
    }[solid]
    return half_width * scale, height * scale


def _to_solid(solid: str, scale: float, starts: Array, rays: Array, studio: Studio) -> Array:
    """Return how far each ray runs before it meets the solid, or infinity."""
    radius, height = _extent(solid, scale, studio)
    if solid == "cube":
        sides = [_in_slab(starts[axis], rays[axis], -radius, radius) for axis in (0, 1)]
        return _entry(*sides, _in_slab(starts[2], rays[2], 0, height))
    tube = _in_ball(starts[:2], rays[:2], radius)
    if solid == "cylinder":
        return _entry(tube, _in_slab(starts[2], rays[2], 0, height))
    # A sphere is a capsule whose two ends coincide.
    ends = (radius, height - radius)
    caps = [_entry(_in_ball(starts - np.array([[0], [0], [z]], np.float32), rays, radius)) for z in ends]
    return np.minimum(np.minimum(*caps), _entry(tube, _in_slab(starts[2], rays[2], *ends)))


def _in_slab(starts: Array, rays: Array, low: float, high: float) -> tuple[Array, Array]:
    one, other = (low - starts) / rays, (high - starts) / rays
    return np.minimum(one, other), np.maximum(one, other)


def _in_ball(starts: Array, rays: Array, radius: float) -> tuple[Array, Array]:
    speed = (rays * rays).sum(0)
    nearest = -(starts * rays).sum(0) / speed
    half_chord = np.sqrt(nearest**2 - ((starts * starts).sum(0) - radius**2) / speed)
    return nearest - half_chord, nearest + half_chord


def _entry(*spans: tuple[Array, Array]) -> Array:
    """Return where each ray first lies within all the spans at once, or infinity."""
    enters, leaves = spans[0]
    for near, far in spans[1:]:
        enters, leaves = np.maximum(enters, near), np.minimum(leaves, far)
    return np.where((enters <= leaves) & (leaves > 0), enters, np.float32(np.inf))


def _normals(solid: str, scale: float, points: Array, studio: Studio) -> Array:
    radius, height = _extent(solid, scale, studio)
    x, y, z = points
    if solid == "cube":
        outward = np.stack([x, y, z - radius])
        return _unit(np.sign(outward) * (np.abs(outward) == np.abs(outward).max(0)))
    if solid == "cylinder":
        on_top = z > height - 1e-4
        return _unit(np.stack([x * ~on_top, y * ~on_top, on_top]))
    return _unit(np.stack([x, y, z - np.clip(z, radius, height - radius)]))


def _floor_light(solid: str, scale: float, points: Array, studio: Studio) -> Array:
    lit = studio.floor_centre - studio.floor_falloff * (points * points).sum(0)
    shaded = np.isfinite(_to_solid(solid, scale, points, _lamp(studio), studio))
    return np.where(shaded, studio.floor_shadow, lit)


def _solid_light(normals: Array, to_eye: Array, studio: Studio) -> tuple[Array, Array]:
    """Return the diffuse light, which takes the solid's hue, and the white highlight."""

    def facing(way: Array) -> Array:
        return (normals * way).sum(0).clip(0)

    lamp = _lamp(studio)
    diffuse = studio.ambient + studio.headlight * facing(to_eye) + studio.lamplight * facing(lamp)
    return diffuse, studio.gloss * facing(_unit(lamp + to_eye)) ** 16


def _lamp(studio: Studio) -> Array:
    return _unit(np.array([[studio.lamp_x], [studio.lamp_y], [1]], np.float32))


def _unit(vectors: Array) -> Array:
    return vectors / np.sqrt((vectors * vectors).sum(0))
