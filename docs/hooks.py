"""What `make docs` adds to the pages: the README, the reference, equations, and linked source files."""

import importlib
import inspect
import json
import re
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.structure.files import File

import jaxrl_fa as fa
from jaxrl_fa._config.settings import fields_of

ROOT = Path(__file__).parents[1]
AT_THE_ROOT = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
AT_THE_ROOT["CONTRIBUTING.md"] = "contributing.md"
LINK = re.compile(r"(?<=\]\()(?!http|#)[^)#]+")


def public_modules(name="fa", module=fa):
    """Each module that users are meant to import from, and the functions and classes that it exports."""
    own = [n for n, x in vars(module).items() if getattr(x, "__module__", None) == module.__name__]
    names = [n for n in getattr(module, "__all__", own) if not n.startswith("_")]
    exported = {n: getattr(module, n) for n in names}
    if members := {n: x for n, x in exported.items() if is_defined_by_us(x)}:
        yield name, module, members
    for inner, value in exported.items():
        if inspect.ismodule(value):
            yield from public_modules(f"{name}.{inner}", value)


def is_defined_by_us(value):
    is_code = inspect.isclass(value) or inspect.isfunction(value)
    return is_code and value.__module__.startswith("jaxrl_fa.")


def entry(title, value, level=2):
    """mkdocstrings's instruction to document one name."""
    options = {"heading": title, "toc_label": title.rpartition(".")[2], "heading_level": level}
    fields = ""
    if inspect.isclass(value) and issubclass(value, fa.Settings):
        methods = [n for n, x in vars(value).items() if inspect.isfunction(x) and x.__doc__]
        options |= {"members": [name for name in methods if not name.startswith("_")]}
        options |= {"merge_init_into_class": False, "separate_signature": False}
        fields = all_fields(value)
    return (
        f"::: {value.__module__}.{value.__name__}\n    options: {json.dumps(options)}\n\n{fields}"
    )


def all_fields(kind):
    """The signature, which mkdocstrings cannot see, and the inherited fields that the docstring omits."""
    shown = [
        each.replace(annotation=each.empty) for each in inspect.signature(kind).parameters.values()
    ]
    signature = re.sub(
        r"<function (\S+) at \w+>", r"\1", inspect.Signature(shown).format(max_width=80)
    )
    rows = [
        f"| `{name}` | {field.help} |\n"
        for name, field in fields_of(kind).items()
        if field.help and f" {name}: " not in kind.__doc__
    ]
    table = "| Inherited field | Meaning |\n|---|---|\n" + "".join(rows) if rows else ""
    return f"```python\n{kind.__name__}{signature}\n```\n\n{table}"


def on_config(config):
    pages = [{name: f"reference/{name}.md"} for name, _, _ in public_modules()]
    config.nav.insert(-1, {"Reference": pages})


def on_files(files, config):
    def add(path, **source):
        if not files.get_file_from_path(path):
            files.append(File.generated(config, path, **source))

    for name, path in AT_THE_ROOT.items():
        add(path, content=(ROOT / name).read_text())
    documented = set()
    for name, module, members in public_modules():
        entries = [entry(f"{name}.{n}", x) for n, x in members.items() if x not in documented]
        documented.update(members.values())
        add(
            f"reference/{name}.md", content="\n".join([f"# {name}\n", module.__doc__, "", *entries])
        )
    for page in files.documentation_pages():
        for link in LINK.findall(page.content_string):
            if (target := target_of(page, link)).is_file() and path_in_site(target).startswith(
                "files/"
            ):
                add(path_in_site(target), abs_src_path=str(target))


def target_of(page, link):
    folder = ROOT if page.src_uri in AT_THE_ROOT.values() else (ROOT / "docs" / page.src_uri).parent
    return (folder / link).resolve()


def path_in_site(target):
    path = target.relative_to(ROOT).as_posix()
    return AT_THE_ROOT.get(path) or (path[5:] if path.startswith("docs/") else f"files/{path}")


def on_page_markdown(markdown, page, **_):
    up = "../" * page.file.src_uri.count("/")
    markdown = LINK.sub(lambda link: up + path_in_site(target_of(page.file, link[0])), markdown)
    markdown = re.sub(r"```math\n(.*?)\n```", lambda block: typeset(block[1]), markdown, flags=re.S)
    name = Path(page.file.src_uri).stem
    modules = [
        p for p in ("prediction", "control") if (ROOT / "jaxrl_fa" / p / f"{name}.py").exists()
    ]
    for package in modules:
        config = importlib.import_module(f"jaxrl_fa.{package}.{name}").Config
        markdown += "\n\n" + entry(f"{package}.{name}.Config", config)
    return markdown


def typeset(latex):
    """As MathML, which browsers draw with no script. Each line of an `aligned` block is one equation."""
    lines = re.sub(r"\\(begin|end)\{aligned\}|&", "", latex).split(r"\\")
    return "\n".join(f"<div>{convert(line, display='block')}</div>" for line in lines)
