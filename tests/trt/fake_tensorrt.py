"""A fake TensorRT. ONNX Runtime does the arithmetic, and every call is checked against the real bindings.

Each name that is used must exist there, each call must fit one of its documented overloads, and each object that is
returned is of the class that the overload returns.
"""

import ast
import ctypes
import inspect
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime

from tests.trt.operators import assert_tensorrt_compatible

PLAIN_TYPES = {"str": str, "bool": bool, "int": int, "SupportsInt": int, "Buffer": bytes, "None": type(None)}
PLAIN_TYPES |= {"tuple": tuple, "list": list, "Dims": tuple, "IHostMemory": bytes}  # the bindings convert the last two


class CheckedObject:
    def __init__(self, bindings, class_name, **behaviour):
        self.real = getattr(bindings, class_name)
        self.behaviour = behaviour

    def __getattr__(self, name):
        real = getattr(self.real, name)
        fake = self.behaviour[name]
        if isinstance(real, property):
            return fake

        def call_checked(*arguments, **named):
            returned = find_overload(real, arguments, named)
            result = fake(*arguments, **named)
            assert result is None or matches_type(result, returned), f"{name} gives {returned}"
            return result

        return call_checked


def matches_type(value, type_name):
    if isinstance(value, CheckedObject):
        return type_name in [each.__name__ for each in value.real.__mro__] or type_name == f"I{value.real.__name__}"
    if type_name in PLAIN_TYPES:
        return isinstance(value, PLAIN_TYPES[type_name])
    return type_name in [each.__name__ for each in type(value).__mro__]


def find_overload(method, arguments, named):
    """Return the name of the return type of the overload that accepts the arguments."""
    for text in re.findall(rf"^(?:\d+\. )?({method.__name__}\(.*\) -> .*)$", method.__doc__, re.MULTILINE):
        function = ast.parse(f"def {re.sub(r'<[^<>]*>', '0', text).replace('::', '.')}: ...").body[0]
        parameters = function.args.args[1:]
        required = len(parameters) - len(function.args.defaults)
        signature = inspect.Signature(
            inspect.Parameter(each.arg, 1, default=inspect.Parameter.empty if index < required else None)
            for index, each in enumerate(parameters)
        )
        try:
            given = signature.bind(*arguments, **named).arguments
        except TypeError:
            continue
        if all(
            matches_type(given[each.arg], get_type_name(each.annotation)) for each in parameters if each.arg in given
        ):
            return get_type_name(function.returns)
    raise AssertionError(f"no overload of {method.__name__} takes {arguments} {named}:\n{method.__doc__}")


def get_type_name(annotation):
    return ast.unparse(annotation).rpartition(".")[2]


def create_fake_tensorrt(bindings, directory):
    """Return a module whose `log` records calls. A method named in its `failing` set returns failure."""
    log = SimpleNamespace(shapes={}, timings=[], contexts=0, cleared_flags=[])
    failing = set()

    def create_object(class_name, **behaviour):
        def add_failure_mode(name, function):
            return lambda *a, **k: (
                (None if name.startswith(("build", "des")) else False) if name in failing else function(*a, **k)
            )

        methods = {name: add_failure_mode(name, function) for name, function in behaviour.items() if callable(function)}
        return CheckedObject(bindings, class_name, **behaviour | methods)

    def create_constructor(class_name, **behaviour):
        def construct_object(*arguments):
            find_overload(getattr(bindings, class_name).__init__, arguments, {})
            return create_object(class_name, **behaviour)

        return construct_object

    def parse_file(model):
        assert_tensorrt_compatible(model)
        log.graph = Path(shutil.copytree(Path(model).parent, directory, dirs_exist_ok=True), Path(model).name)
        return True

    def create_timing_cache(saved):
        log.timings.append(saved)
        return create_object("ITimingCache", serialize=lambda: b"timed")

    def create_config():
        return create_object(
            "IBuilderConfig",
            add_optimization_profile=lambda profile: 0,
            clear_flag=log.cleared_flags.append,
            create_timing_cache=create_timing_cache,
            set_timing_cache=lambda cache, ignore_mismatch: log.timings[-1] in (b"", b"timed"),
        )

    def create_context(session):
        log.contexts += 1
        shapes = {}
        addresses = {}
        memory = []

        def run(array_at):
            types = {"tensor(float)": np.float32, "tensor(int64)": np.int64, "tensor(bool)": bool}
            inputs = {each.name: array_at(each.name, types[each.type]) for each in session.get_inputs()}
            return dict(zip((each.name for each in session.get_outputs()), session.run(None, inputs), strict=True))

        def read_bound_array(name, dtype):
            size = int(np.prod(shapes[name])) * np.dtype(dtype).itemsize
            return np.frombuffer(ctypes.string_at(addresses[name], size), dtype).reshape(shapes[name])

        def set_shape(name, shape):
            min_shape, _, max_shape = log.shapes[name]
            shapes[name] = shape
            return all(low <= size <= high for low, size, high in zip(min_shape, shape, max_shape, strict=True))

        def execute_async(stream_handle):
            assert stream_handle and memory[0] >= 1000
            outputs = run(read_bound_array).items()
            return all(ctypes.memmove(addresses[name], array.ctypes.data, array.nbytes) for name, array in outputs)

        return create_object(
            "IExecutionContext",
            set_input_shape=set_shape,
            set_tensor_address=lambda name, address: addresses.update({name: address}) is None,
            get_tensor_shape=lambda name: run(lambda name, dtype: np.zeros(shapes[name], dtype))[name].shape,
            set_device_memory=lambda address, size: memory.append(size),
            execute_async_v3=execute_async,
        )

    def deserialise_engine(plan):
        session = onnxruntime.InferenceSession(plan.decode())
        return create_object(
            "ICudaEngine", device_memory_size_v2=1000, create_execution_context=lambda _: create_context(session)
        )

    def set_range(name, *shapes):
        log.shapes[name] = shapes

    classes = {
        "Builder": create_constructor(
            "Builder",
            create_network=lambda flags: create_object("INetworkDefinition"),
            create_builder_config=create_config,
            create_optimization_profile=lambda: create_object("IOptimizationProfile", set_shape=set_range),
            build_serialized_network=lambda network, config: str(log.graph).encode(),
        ),
        "OnnxParser": create_constructor(
            "OnnxParser",
            parse_from_file=parse_file,
            num_errors=1,
            get_error=lambda index: CheckedObject(bindings, "ParserError", desc=lambda: "node 3 is unsupported"),
        ),
        "Runtime": create_constructor("Runtime", deserialize_cuda_engine=deserialise_engine),
    }
    return SimpleNamespace(**vars(bindings) | classes, log=log, failing=failing)
