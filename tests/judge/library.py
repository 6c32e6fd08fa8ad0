"""libtnsr through ctypes, and its tensors as DLPack producers."""
import ctypes as c

from support import BUILD

Texts, Extents = c.POINTER(c.c_char_p), c.POINTER(c.c_int64)


def record(**fields):
    return type("Record", (c.Structure,), {"_fields_": list(fields.items())})


Error = record(status=c.c_int, message=c.c_char * 1024, hint=c.c_char * 1024)
Operand = record(name=c.c_char_p, tensor=c.c_void_p, ref=c.c_char_p)
Attribute = record(name=c.c_char_p, rank=c.c_int, shape=Extents, count=c.c_int64, texts=Texts,
                   numbers=c.c_void_p, dtype=c.c_int)
Entry = record(name=c.c_char_p, unsupported=c.c_char_p, dtype=c.c_int, rank=c.c_int, shape=Extents,
               axes=Texts, layout=c.c_char_p, chunks=Extents, attributes=c.POINTER(Attribute), aliases=Texts,
               fields=Texts, attribute_count=c.c_int, alias_count=c.c_int, field_count=c.c_int)
Mismatch = record(index=Extents, got=c.c_double, want=c.c_double)
Difference = record(name=c.c_char_p, equal=c.c_bool, is_group=c.c_bool, reason=c.c_char_p, field=c.c_char_p,
                    rank=c.c_int, count=c.c_int64, mismatches=c.c_int64, first=Mismatch, worst=Mismatch,
                    max_abs=c.c_double, max_rel=c.c_double, rmse=c.c_double, cosine=c.c_double,
                    attributes=Texts, attribute_count=c.c_int)
Report = record(equal=c.c_bool, count=c.c_int, pairs=c.POINTER(c.POINTER(Difference)))
RETURNS = {"dtype_name": c.c_char_p, "tensor_data": c.c_void_p, "tensor_strides": Extents,
           "attribute_number": c.c_double, "container_entry": c.POINTER(Entry),
           "container_group": c.POINTER(Entry), "container_find": c.POINTER(Entry)}


class Library:
    """It is loaded at its first use, since a sanitized build cannot be."""

    def __getattr__(self, name):
        if not name.startswith("tnsr_"):  # pytest probes every global as it collects
            raise AttributeError(name)
        function = getattr(c.CDLL(f"{BUILD}/libtnsr.so"), name)
        function.restype = RETURNS.get(name.removeprefix("tnsr_"), c.c_int)
        setattr(self, name, function)
        return function


lib = Library()
python = c.PyDLL(None)
python.PyCapsule_New.restype, python.PyCapsule_GetPointer.restype = c.py_object, c.c_void_p
# A capsule keeps the address of its name.
UNUSED, USED = b"dltensor", b"used_dltensor"


class Failure(Exception):
    pass


def call(name, *arguments):
    error = Error()
    if getattr(lib, f"tnsr_{name}")(*(a.encode() if isinstance(a, str) else a for a in arguments),
                                    c.byref(error)):
        raise Failure(f"{error.status}: {error.message.decode()}")


def made(name, *arguments, kind=c.c_void_p):
    out = kind()
    call(name, c.byref(out), *arguments)
    return out


def options(*words):
    return (c.c_char_p * (len(words) + 1))(*map(str.encode, words))


def operand(value, name=None):
    name = name and name.encode()
    return Operand(name, None, value.encode()) if isinstance(value, str) else Operand(name, value.handle)


def operands(**named):
    array = (Operand * len(named))(*(operand(value, name) for name, value in named.items()))
    array.kept_alive = named
    return array, len(named)


class Tensor:
    def __init__(self, handle):
        self.handle = handle

    def __del__(self):
        lib.tnsr_tensor_free(self.handle)

    @classmethod
    def of(cls, array):
        capsule = c.py_object(array.__dlpack__())
        tensor = cls(made("tensor_from_dlpack", c.c_void_p(python.PyCapsule_GetPointer(capsule, UNUSED))))
        python.PyCapsule_SetName(capsule, USED)
        return tensor

    def __dlpack__(self, stream=None):
        return python.PyCapsule_New(made("tensor_to_dlpack", self.handle), UNUSED, None)

    def __dlpack_device__(self):
        return 1, 0

    @property
    def address(self):
        return lib.tnsr_tensor_data(self.handle)

    @property
    def dtype(self):
        return lib.tnsr_dtype_name(lib.tnsr_tensor_dtype(self.handle)).decode()

    @property
    def strides(self):
        return tuple(lib.tnsr_tensor_strides(self.handle)[:lib.tnsr_tensor_rank(self.handle)])


def computed(expression, *words, **named):
    return Tensor(made("eval", expression, *operands(**named), options(*words)))
