"""MP4 and GIF, written a frame at a time."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import GifImagePlugin, Image

from toolkit.errors import ToolkitError

MAX_GIF_FPS = 50  # browsers play anything faster at 10 fps
_BT709 = 1  # FFmpeg's code for those primaries and that matrix
_SRGB_TRANSFER = 13


def write_mp4(images: Iterable[np.ndarray], path: Path, fps: float, width: int, height: int) -> None:
    """Encode uint8 images [H, W, 3] with even sides as H.264 in 4:2:0, which every browser and editor plays."""
    import av

    try:
        with av.open(str(path), "w", format="mp4", options={"movflags": "+faststart"}) as container:
            options = {"preset": "veryfast", "crf": "17"}
            stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options)
            codec = stream.codec_context
            codec.width, codec.height, codec.pix_fmt = width, height, "yuv420p"
            # Untagged, players guess the matrix from the size, and skin tones shift.
            codec.colorspace, codec.color_primaries, codec.color_trc = _BT709, _BT709, _SRGB_TRANSFER
            for image in images:
                frame = av.VideoFrame.from_ndarray(image, format="rgb24")
                frame = frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
    except av.FFmpegError as error:
        raise ToolkitError(f"cannot encode {path.name}: {error.strerror}") from error


def write_gif(
    images: Iterable[np.ndarray], path: Path, fps: float, samples: Iterable[np.ndarray], background: tuple[int, ...]
) -> None:
    """Encode a looping GIF. To avoid flicker it has one palette: the colours of `samples`, then `background`."""
    pixels = np.concatenate([sample.reshape(-1, 3) for sample in samples])
    foreground = Image.fromarray(np.r_[pixels[:1], pixels[(pixels != background).any(axis=1)]][None])
    palette = foreground.quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=1000)  # median cut loses small, bright parts
    colours = palette.getpalette() or []
    red, green, blue = background
    with path.open("wb") as file:
        for frame_index, image in enumerate(images):
            frame = Image.fromarray(image).quantize(palette=palette, dither=Image.Dither.NONE)
            frame.putpalette([*colours, *background])
            is_background = (image[..., 0] == red) & (image[..., 1] == green) & (image[..., 2] == blue)
            frame.paste(len(colours) // 3, mask=Image.fromarray(is_background))
            # Pillow's own save would hold every frame at once.
            if not frame_index:
                file.writelines(GifImagePlugin.getheader(frame, info={"loop": 0, "optimize": False})[0])
            centiseconds = round(100 * (frame_index + 1) / fps) - round(100 * frame_index / fps)
            file.writelines(chunks := GifImagePlugin.getdata(frame, duration=10 * centiseconds))
            chunks.clear()  # a class attribute holds them until a full garbage collection
        file.write(b";")
