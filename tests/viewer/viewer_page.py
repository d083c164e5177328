"""The viewer's page in a browser, driven as a user drives it."""

import io

import numpy as np
from PIL import Image

from toolkit.geometry.camera import Camera


class ViewerPage:
    def __init__(self, page, address):
        self.page = page
        self.address = address
        self.errors = []
        page.on("pageerror", lambda error: self.errors.append(error))
        page.on("console", self._record_console_error)
        page.on("request", self._record_foreign_request)
        page.goto(address)
        page.locator("#message", has_text="Loading").wait_for(state="hidden")

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        return self

    def wait_until_idle(self):
        self.page.locator("canvas[aria-busy=false]").wait_for()
        return self.page

    def capture_canvas(self):
        """Return the canvas as displayed, uint8 [H, W, 3]."""
        png = self.wait_until_idle().screenshot(clip=self.page.locator("canvas").bounding_box())
        return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"))

    def get_camera(self):
        eye, target, degrees, width, height = self.wait_until_idle().evaluate(
            """async () => {
                const { camera, orbit, canvas } = (await import("./main.js")).viewport;
                const size = [canvas.clientWidth, canvas.clientHeight].map((side) => side * devicePixelRatio);
                return [camera.position.toArray(), orbit.target.toArray(), camera.fov, ...size];
            }"""
        )
        focal_px = height / 2 / np.tan(np.radians(degrees) / 2)
        return Camera.from_look_at(eye, target, focal_px=focal_px, width=width, height=height)

    def get_frame(self):
        return int(self.wait_until_idle().get_by_label("Frame", exact=True).input_value())

    def _record_console_error(self, message):
        if message.type == "error" or (message.type == "warning" and "THREE" in message.text):
            self.errors.append(message.text)

    def _record_foreign_request(self, request):
        if not request.url.startswith((self.address, "blob:", "data:")):
            self.errors.append(f"the page requested {request.url}")
