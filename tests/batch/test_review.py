import html
import re
import shlex
import shutil
from html.parser import HTMLParser
from urllib.parse import unquote


class SheetParser(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags = []
        self.links = []
        self.headings = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [unquote(value) for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        if self.tags[-1:] == ["h3"]:
            self.headings.append(data)


def test_sheet_is_escaped_ranked_and_complete_in_a_copy(batch, tmp_path):
    odd_name = "a&amp;b #1 100%.jpg"
    batch.add_photos(
        {
            odd_name: "warn <script>alert(1)</script>",
            "b.jpg": 'fit {"landmark_error_cm": 3, "colour_error": 1, "front_from_photo": 0.9}',
            "c.jpg": 'fit {"landmark_error_cm": 1, "colour_error": 10, "front_from_photo": 0.9}',
            "d.jpg": 'fit {"landmark_error_cm": 1, "colour_error": 1, "front_from_photo": 0.3}',
            "z.jpg": "reject",
        }
    )
    assert batch.run_batch()["z.jpg"].error == "no person found in z.jpg with pose.bin"
    sheet = SheetParser(batch.read_sheet())
    assert sheet.headings == ["z.jpg", "d.jpg", "c.jpg", odd_name, "b.jpg"]
    assert "script" not in sheet.tags
    assert sheet.tags.count("img") == 5
    copy = shutil.copytree(batch.output, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    assert all((copy / link).is_file() for link in sheet.links)
    assert not any(tmp_path.name.encode() in path.read_bytes() for path in batch.output.rglob("*") if path.is_file())


def test_advice_names_the_manifest_column_instead_of_the_option(batch):
    batch.add_photos({"a.jpg": "group"})
    batch.run_batch()
    assert "manifest column `person`" in batch.read_sheet()
    assert "--person" not in batch.read_sheet()


def test_defect_comes_with_a_quoted_command(batch):
    name = "a $(b) & 'c'.jpg"
    batch.add_photos({name: 'fit {"body_in_matte": 0.85}', "good.jpg": 'fit {"body_in_matte": 0.99}'})
    batch.run_batch()
    (command,) = re.findall(r"<code>(toolkit .*?)</code>", batch.read_sheet())
    assert shlex.split(html.unescape(command))[2:5] == [f"PATH/{name}", "--mask", f"./{name}/matte.png"]
    assert "2 built, 1 with likely defects" in batch.read_sheet()
