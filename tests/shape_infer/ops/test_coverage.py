"""Each of PyTensor's ops has a shape rule, or a reason why the fallback is enough."""

import importlib
import pkgutil

import pytensor
from pytensor.graph import Op

from shape_infer.registry import infer_shape

ABSTRACT = "an abstract base class"
NO_TENSOR = "its output is no tensor, and it reads no memory by index"
REASONS = {
    **dict.fromkeys(
        [
            "COp",
            "ExternalCOp",
            "OpenMPOp",
            "_NoPythonCOp",
            "_NoPythonOp",
            "RNGConsumerOp",
        ],
        ABSTRACT,
    ),
    **dict.fromkeys(
        ["BaseBLAS", "BaseBlockDiagonal", "GemmRelated", "AbstractRNGConstructor"],
        ABSTRACT,
    ),
    **dict.fromkeys(["DefaultGeneratorMakerOp", "MakeSlice", "Output"], NO_TENSOR),
    **dict.fromkeys(
        ["Gemm", "LazyIfElse", "JAXShapeTuple"],
        "only rewrites make it, after the guard",
    ),
    **dict.fromkeys(
        ["FromFunctionOp", "JAXOp"], "it wraps a user's function, which checks itself"
    ),
    "pytensor.sparse": "SciPy checks its operands, and its own infer_shape gives its shape",
    "pytensor.typed_list": "a list checks its own positions",
    "pytensor.xtensor": "it is lowered to tensor ops before inference",
    "pytensor.breakpoint": "a debugging aid that passes its inputs on",
}
SKIPPED_MODULES = (
    "link.",
    "misc",
    "bin",
    "d3viz",
    "ipython",
    "tensor.slinalg",
    "tensor.nlinalg",
)


def op_classes():
    for module in pkgutil.walk_packages(pytensor.__path__, "pytensor.", onerror=id):
        name = module.name.removeprefix("pytensor.")
        if not name.startswith(SKIPPED_MODULES) and "kanren" not in name:
            importlib.import_module(module.name)
    found, pending = set(), [Op]
    while pending:
        new = set(pending.pop().__subclasses__()) - found
        found |= new
        pending += new
    return [cls for cls in found if cls.__module__.startswith("pytensor.")]


def reason_for(cls):
    package = ".".join(cls.__module__.split(".")[:2])
    return REASONS.get(cls.__name__) or REASONS.get(package)


def test_every_op_has_a_rule_or_a_reason():
    classes = op_classes()
    fallback = infer_shape.dispatch(object)
    without_rule = [cls for cls in classes if infer_shape.dispatch(cls) is fallback]
    assert len(classes) > 300
    assert [cls for cls in without_rule if not reason_for(cls)] == []
    assert [
        c
        for c in classes
        if c.__name__ in REASONS
        and c not in without_rule
        and not c.__module__.startswith("pytensor.xtensor")
    ] == []
