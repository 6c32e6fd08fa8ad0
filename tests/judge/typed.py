"""The same text is given to Python and to tnsr, and the results must agree."""
import ast
import io
import subprocess
import warnings

import numpy as np
from support import TNSR

# About a hundred roundings.
TOLERANCES = {2: 1e-2, 4: 2e-5, 8: 1e-11}


def in_python(line, arrays, names=()):
    """The value of the line's last statement, as a list of arrays, and whether that was a tuple."""
    *statements, last = ast.parse(line).body
    scope = {"np": np, "numpy": np, **dict(names), **{name: a.copy() for name, a in arrays.items()}}
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        exec(compile(ast.Module(statements, []), "line", "exec"), scope)
        value = eval(compile(ast.Expression(last.value), "line", "eval"), scope)
    is_tuple = isinstance(value, (tuple, list)) and len(value) and hasattr(value[0], "dtype")
    return [np.asarray(item) for item in (value if is_tuple else [value])], bool(is_tuple)


def in_tnsr(cases, arrays, flags, piped):
    """One process runs all the cases. Each has the operands as they were."""
    text, entries = [], []
    for number, (line, wanted, is_tuple) in enumerate(cases):
        *statements, last = [ast.get_source_segment(line, part) for part in ast.parse(line).body]
        text += [*(f"{name} = {name}_" for name in arrays), *statements, f"r{number} = {last}"]
        entries += [f"'{number}.{i}': r{number}{f'[{i}]' * is_tuple}" for i in range(len(wanted))]
        entries += [f"'{number}': len(r{number})"] * is_tuple
    with open("lines.py", "w") as file:
        file.write("\n".join([*text, "{" + ",\n".join(entries) + "}"]))
    operands = [f"{name}_={'-' if name == piped else name + '.npy'}" for name in arrays]
    done = subprocess.run([TNSR, "run-op", "-f", "lines.py", *operands, *map(str, flags), "--to", "npz"],
                          input=open(piped + ".npy", "rb").read() if piped else b"", capture_output=True)
    return done.stderr.decode() or f"status {done.returncode}" if done.returncode else np.load(
        io.BytesIO(done.stdout))


def difference(got, want, coarsest, slack, same_dtype):
    if got.shape != want.shape:
        return f"shape {got.shape}, not {want.shape}"
    kinds = {x.dtype.kind.replace("u", "i") for x in (got, want)}
    if len(kinds) > 1 or (same_dtype and got.dtype != want.dtype):
        return f"dtype {got.dtype}, not {want.dtype}"
    if want.dtype.kind not in "fc":
        return None if np.array_equal(got, want) else f"{got}, not {want}"
    tolerance = slack * TOLERANCES[min(coarsest, got.real.itemsize, want.real.itemsize)]
    scale = np.abs(want[np.isfinite(want)]).max(initial=0) or 1
    with np.errstate(all="ignore"):
        if np.allclose(got, want, tolerance, tolerance * scale, equal_nan=True):
            return None
    return f"{got}, not {want}"


def agree(lines, *flags, names=(), piped=None, slack=1, same_dtype=False, may_raise=(), **arrays):
    """Returns how many lines were judged: not those for which Python raises one of `may_raise`."""
    cases, faults = [], []
    for name, array in arrays.items():
        np.save(name, array)
    for line in lines.strip().split("\n") if isinstance(lines, str) else lines:
        try:
            cases.append((line.strip(), *in_python(line.strip(), arrays, names)))
        except may_raise:
            continue
    coarsest = min([a.real.itemsize for a in arrays.values() if a.dtype.kind in "fc"], default=8)
    together = in_tnsr(cases, arrays, flags, piped) if cases else None
    for number, (line, wanted, is_tuple) in enumerate(cases):
        results = together
        if isinstance(together, str):
            results, number = in_tnsr([cases[number]], arrays, flags, piped), 0
        if isinstance(results, str):
            faults.append(f"{line}: {results.splitlines()[0]}")
        elif is_tuple and results[str(number)] != len(wanted):
            faults.append(f"{line}: {results[str(number)]} results, not {len(wanted)}")
        else:
            found = [difference(results[f"{number}.{i}"], want, coarsest, slack, same_dtype)
                     for i, want in enumerate(wanted)]
            faults += [f"{line} [{i}]: {fault[:300]}" for i, fault in enumerate(found) if fault]
    operands = {name: (str(a.dtype), a.shape) for name, a in arrays.items()}
    faults = faults or [together] * isinstance(together, str)
    assert not faults, "\n".join([f"{operands} {flags}", *faults])
    return len(cases)


def whole_numbers(rng, shape, dtype):
    """Small ones, which have ties, and whose arithmetic is exact in any dtype."""
    values = rng.integers(-4 * (np.dtype(dtype).kind != "u"), 9, shape)
    return np.asarray(values + 1j * rng.integers(-4, 9, shape) if np.dtype(dtype).kind == "c" else values,
                      dtype)
