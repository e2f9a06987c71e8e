"""Build the API reference in a folder: `make docs`."""

import sys
from pathlib import Path
from typing import Annotated, get_args, get_origin

import pdoc

from jaxrl_fa._config.settings import Settings, fields_of


def bare(annotation):
    return get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation


def tidy(doc):
    """Show a setting's type and help, and not the checks that its annotation also holds."""
    if isinstance(doc, pdoc.doc.Class) and issubclass(doc.obj, Settings):
        init = doc.members["__init__"]
        parameters = init.signature.parameters.values()
        init.signature = init.signature.replace(
            parameters=[each.replace(annotation=bare(each.annotation)) for each in parameters]
        )
        for name, field in fields_of(doc.obj).items():
            if isinstance(member := doc.members.get(name), pdoc.doc.Variable):
                member.annotation, member.docstring = bare(member.annotation), field.help
    elif isinstance(doc, pdoc.doc.Module):
        for member in doc.members.values():
            tidy(member)


# pdoc caches its modules, so it renders these tidied ones.
for module in pdoc.extract.walk_specs(["jaxrl_fa"]):
    tidy(pdoc.doc.Module.from_name(module))
pdoc.render.configure(docformat="google")
pdoc.pdoc("jaxrl_fa", output_directory=Path(sys.argv[1]))
