"""Where a template's function keeps its code and its layers."""

import zipfile
from pathlib import Path
from typing import Any

from executions.functions.registry import FunctionError
from executions.functions.sam.cloudformation import Unknown, is_intrinsic
from executions.functions.sam.resources import SAM_FUNCTION, Resources

_LAYER_CONTENT = {"AWS::Serverless::LayerVersion": "ContentUri", "AWS::Lambda::LayerVersion": "Content"}


class Skipped(Exception):
    """Something that cannot run here. The message gives the reason and the way round."""


def require_python(resources: Resources, properties: dict[str, Any]) -> None:
    if resources.text(properties, "PackageType").lower() == "image":
        raise Skipped(
            "it is a container image. Give it a Python Runtime, a Handler and a folder of code instead, "
            "or run the container and declare it with register_remote"
        )
    if not (runtime := resources.text(properties, "Runtime")).lower().startswith("python"):
        raise Skipped(
            f"its Runtime is {runtime or 'not set'}. Only Python runs in a worker: "
            "run the handler yourself and declare it with register_remote"
        )


def of_function(resources: Resources, logical_id: str) -> tuple[Path, str]:
    """Its folder and its inline code, if it has any."""
    properties, is_sam = resources.properties(logical_id), resources.type(logical_id) == SAM_FUNCTION
    code = resources.evaluate.value(properties.get("Code"))
    inline = properties.get("InlineCode") if is_sam else code.get("ZipFile") if isinstance(code, dict) else None
    try:
        if inline_code := resources.evaluate.text(inline):
            return resources.path.parent, inline_code
    except Unknown as unknown:
        raise Skipped(f"in its inline code, {unknown} Pass that value in an environment variable") from None
    return _folder(resources, logical_id, "CodeUri" if is_sam else "Code"), ""


def layers(resources: Resources, properties: dict[str, Any]) -> list[Any]:
    """The function's references to layers, with every `If` decided, in the template's order."""

    def chosen(node: Any) -> Any:
        match node:
            case {"Fn::If": [str(condition), then, otherwise]}:
                return chosen(then if resources.evaluate.holds(condition) else otherwise)
        return node

    listed = chosen(properties.get("Layers")) or []
    nodes = map(chosen, listed if isinstance(listed, list) else [listed])
    return [node for node in nodes if node != {"Ref": "AWS::NoValue"}]


def of_layer(resources: Resources, reference: Any) -> list[Path]:
    """The folders that it adds to the import path."""
    logical_id = layer_name(reference)
    if (key := _LAYER_CONTENT.get(resources.type(logical_id))) is None:
        raise Skipped("it is not built by this template. Install its packages where the worker runs")
    folder = _folder(resources, logical_id, key)
    # `sam build` moves a layer's code under python/; one that needs no build has it there already.
    if not (python := folder / "python").is_dir():
        return [folder]
    runtimes = sorted(python.glob("lib/python3*/site-packages"), key=lambda path: (len(str(path)), path))
    return [*runtimes[-1:], python]


def layer_name(reference: Any) -> str:
    while isinstance(reference, list) or is_intrinsic(reference):
        reference = next(iter(reference.values() if isinstance(reference, dict) else reference), "")
    return str(reference).removesuffix(".LayerVersionArn")


def _folder(resources: Resources, logical_id: str, key: str) -> Path:
    # The CDK leaves the code in S3, and notes in the metadata where it is on disk.
    asset = resources.section(resources.all[logical_id], "Metadata").get("aws:asset:path")
    uri = resources.evaluate.value(asset or resources.properties(logical_id).get(key))
    typed = str(uri or ".").strip().replace("\\", "/")
    if isinstance(uri, dict) or "://" in typed:
        raise Skipped(f"its code is in S3 or another store. Unpack it into a folder and set {key} to that folder")
    folder = (resources.path.parent / typed).resolve()
    if zipfile.is_zipfile(folder):
        raise Skipped(f"its code is a zip file. Unpack {typed} into a folder and set {key} to that folder")
    if not folder.is_dir():
        raise FunctionError(f"{key} must be a folder on this machine, relative to the template, not {uri!r}.")
    return folder
