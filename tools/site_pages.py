"""MkDocs hooks: the pages that live outside docs/, the API, and the gallery's code and results."""

import contextlib
import inspect
import io
import re
import runpy
from pathlib import Path

import matplotlib
from matplotlib import pyplot as plt
from mkdocs.structure.files import File

import softhull
import softhull.model_selection

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"(?m)^\[\w+\.py\]\(\.\./(examples/gallery/(\w+)\.py)\)$")
OUTSIDE = {
    "README.md": "index.md",
    "CONTRIBUTING.md": "contributing.md",
    "CHANGELOG.md": "changelog.md",
}
shown = {}  # the Markdown of each example


def on_files(files, config):
    for source, name in OUTSIDE.items():
        text = (ROOT / source).read_text("utf-8").replace("](docs/", "](")
        files.append(
            File.generated(config, name, content=text.replace("](LICENSE", "](LICENSE.txt"))
        )
    files.append(File.generated(config, "LICENSE.txt", abs_src_path=str(ROOT / "LICENSE")))
    files.append(File.generated(config, "wide.css", content=".md-grid { max-width: 74rem; }"))
    files.append(File.generated(config, "api.md", content=api()))
    for path, name in EXAMPLE.findall((ROOT / "docs/gallery.md").read_text("utf-8")):
        printed, picture = run(ROOT / path)
        shown[name] = f"```python\n{(ROOT / path).read_text('utf-8')}```\n\n```text\n{printed}```"
        if picture:
            files.append(File.generated(config, f"images/gallery-{name}.png", content=picture))
            shown[name] += f"\n\n![The picture that it draws](images/gallery-{name}.png)"
    return files


def on_page_markdown(markdown, **_):
    for source, name in OUTSIDE.items():
        markdown = markdown.replace(f"](../{source}", f"]({name}").replace(
            f"]({source}", f"]({name}"
        )
    return EXAMPLE.sub(lambda found: shown[found[2]], markdown)


def api():
    parts = ["# API\n\nEach name's `help()`. [Names](reference.md) is the index."]
    for module in softhull, softhull.model_selection, softhull.geometry, softhull.plot:
        for name in module.__all__:
            if module is not softhull and name in softhull.__all__:
                continue
            thing = getattr(module, name)
            methods = [
                method
                for method, code in inspect.getmembers(thing, inspect.isfunction)
                if method[0] != "_" and code.__module__.startswith("softhull") and code.__doc__
            ]
            title = name if module is softhull else f"{module.__name__.split('.')[1]}.{name}"
            members = [method for method in methods if method != "onnx_parser"] or "false"
            options = f"      heading: {title}\n      toc_label: {title}\n      members: {members}"
            parts.append(f"::: {thing.__module__}.{name}\n    options:\n{options}")
    return "\n\n".join(parts)


def run(path):
    """What an example prints, and its picture as PNG."""
    matplotlib.use("agg")
    plt.show, printed, picture = lambda: None, io.StringIO(), io.BytesIO()
    with contextlib.redirect_stdout(printed):
        runpy.run_path(str(path))
    if plt.get_fignums():
        plt.savefig(picture, dpi=130)
        plt.close("all")
    return printed.getvalue(), picture.getvalue()
