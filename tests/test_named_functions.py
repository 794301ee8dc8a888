"""Every operator as a function of the package."""

import builtins
import inspect
import pickle
import pkgutil
import re
import typing
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from buffers import DENSE, Placed
from first_cases import first_run
from harness import NULL, output_of, python, refused
from table_runs import substituted
from tables import TABLES

import aclnn
from aclnn.core.spec import Format
from aclnn.functions import signatures
from aclnn.ops.enumerations import enumeration_of
from aclnn.ops.kinds import Item
from aclnn.ops.registry import all_operators, find_operator
from aclnn.plans.launch import Launch

OPERATORS = list(all_operators().values())
DERIVED = [operator for operator in OPERATORS if not signatures.is_hand_written(operator)]


def randoms(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator) for shape in shapes]


X, Y, IMAGE, FILTERS, GAMMA = randoms((3, 8), (3, 8), (2, 4, 6, 6), (4, 4, 3, 3), (8,))


def test_each_operator_has_a_name_of_its_own():
    names = [operator.python_name for operator in OPERATORS]
    assert [find_operator(name) for name in names] == OPERATORS
    assert set(names) <= set(dir(aclnn))
    taken = {*aclnn.__all__, *(module.name for module in pkgutil.iter_modules(aclnn.__path__))}
    assert set(names) & taken == {"cast", "embedding", "masked_select", "one_hot", "prod"}
    assert not set(aclnn.__all__) & set(dir(builtins))
    assert {"rms_norm", "argmax", "nll_loss2d", "ffn_v2", "grid_sampler2d", "batch_matmul", "swiglu"} <= set(names)


def test_each_function_describes_itself():
    for operator in DERIVED:
        function = getattr(aclnn, operator.python_name)
        keywords = [operator.keywords[param] for param in operator.inputs] + ["out"] * bool(operator.outputs)
        assert list(inspect.signature(function).parameters) == keywords
        assert len(set(operator.keywords.values())) == len(operator.params), operator.name
        assert function.__doc__.startswith(operator.summary) and pickle.loads(pickle.dumps(function)) is function
    assert typing.get_type_hints(aclnn.matmul)["cube_math_type"]
    assert inspect.signature(aclnn.matmul).parameters["cube_math_type"].default == "KEEP_DTYPE"
    assert "`x`, `out`: FLOAT, FLOAT16, DOUBLE; from A2 on: BF16" in aclnn.softmax.__doc__
    assert "use the unrounded `x_out`" in aclnn.add_rms_norm.__doc__


def test_each_function_takes_its_own_results_as_out(monkeypatch):
    """By keyword, and as a repeat too. No kernel runs."""
    monkeypatch.setattr(Launch, "run", lambda *arguments, **options: None)
    random, failures = np.random.default_rng(0), []
    for operator in (each for each in DERIVED if each.name in TABLES and each.outputs):
        if any(param.is_written_densely for param in operator.outputs):
            continue
        (chip, dtype), case = first_run(operator.name), TABLES[operator.name].cases[0]

        def tensor(t, dtype=dtype):
            values = t.sample(dtype, random)
            if t.format == "ND":
                return values
            placed = Placed(values, DENSE).tensor
            placed._spec = placed._spec._replace(format=Format[t.format])
            return placed

        named = dict(
            zip(map(operator.keywords.get, operator.inputs), substituted(case.arguments, dtype, tensor), strict=False)
        )
        function, written = (
            getattr(aclnn, operator.python_name),
            [param for param in operator.params if param.is_output],
        )
        with aclnn.soc(chip):
            try:
                results = function(**named)
                results = results if len(written) > 1 else (results,)
                outs = tuple(x for param, x in zip(written, results, strict=True) if not param.is_in_place)
                for _ in range(2):
                    again = function(**named, out=outs if len(outs) > 1 else outs[0])
                    assert list(map(id, again if len(written) > 1 else [again])) == list(map(id, results))
            except (aclnn.AclnnError, AssertionError) as error:
                failures.append(f"{operator.name}: {error}")
    assert not failures, "\n".join(failures)


def attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, scale=0.25)


Q, K, V = randoms(*[(1, 2, 5, 16)] * 3)
HEADS = {"input_layout": "BNSD", "scale_value": 0.25}
AS_IN_PYTORCH = {
    "softmax": (lambda: aclnn.softmax(X), X.softmax(-1)),
    "add": (lambda: aclnn.add(X, Y, alpha=2), X + 2 * Y),
    "matmul": (lambda: aclnn.matmul(X, Y.T), X @ Y.T),
    "layer_norm": (lambda: aclnn.layer_norm(X, [8])[0], F.layer_norm(X, [8])),
    "group_norm": (lambda: aclnn.group_norm(IMAGE, group=2)[0], F.group_norm(IMAGE, 2)),
    "convolution": (lambda: aclnn.convolution(IMAGE, FILTERS), F.conv2d(IMAGE, FILTERS)),
    "strided": (lambda: aclnn.convolution(IMAGE, FILTERS, None, 2, 1), F.conv2d(IMAGE, FILTERS, None, 2, 1)),
    "transposed": (lambda: aclnn.convolution(IMAGE, FILTERS, transposed=True), F.conv_transpose2d(IMAGE, FILTERS)),
    "bias_gradient": (lambda: aclnn.convolution_backward(IMAGE, IMAGE, FILTERS, padding=1)[2], IMAGE.sum((0, 2, 3))),
    "pooling": (lambda: aclnn.adaptive_avg_pool2d(IMAGE, 2), F.adaptive_avg_pool2d(IMAGE, 2)),
    "padding": (lambda: aclnn.reflection_pad2d(IMAGE, 1), F.pad(IMAGE, [1] * 4, "reflect")),
    "sum": (lambda: aclnn.reduce_sum(X > 0, 1, keepdim=True), (X > 0).sum(1, keepdim=True)),
    "sum_into": (lambda: aclnn.reduce_sum(X, out=torch.empty((), dtype=torch.float64)), X.double().sum()),
    "mean": (lambda: aclnn.mean(X), X.mean()),
    "eye": (lambda: aclnn.eye(3), torch.eye(3)),
    "slice": (lambda: aclnn.slice(X, start=1), X[1:]),
    "nan_to_num": (lambda: aclnn.nan_to_num(X.half() / 0), (X.half() / 0).nan_to_num()),
    "repeats": (lambda: aclnn.repeat_interleave_int_with_dim(X, 2, -1), X.repeat_interleave(2, -1)),
    "reduction": (lambda: aclnn.mse_loss(X, Y, "sum"), F.mse_loss(X, Y, reduction="sum")),
    "division": (lambda: aclnn.div_mod(X, Y, "floor"), X.div(Y, rounding_mode="floor")),
    "gelu": (lambda: aclnn.gelu_v2(X, approximate="tanh"), F.gelu(X, approximate="tanh")),
    "attention": (lambda: aclnn.flash_attention_score(Q, K, V, head_num=2, **HEADS)[-1], attention(Q, K, V)),
}


@pytest.mark.parametrize("name", AS_IN_PYTORCH)
def test_defaults_and_names_mean_what_they_do_in_pytorch(name):
    ours, theirs = AS_IN_PYTORCH[name]
    for _ in range(2):
        torch.testing.assert_close(torch.as_tensor(ours()), theirs, rtol=1e-4, atol=1e-4)


def test_one_array_stands_for_a_list_of_keys_only():
    q, k, v = Q.half(), K.half(), V.half()
    for _ in range(2):
        result, _ = aclnn.fused_infer_attention_score_v5(q, k, v, num_heads=2, **HEADS)
        torch.testing.assert_close(result, attention(q.float(), k.float(), v.float()).half(), rtol=0, atol=2e-3)
    with pytest.raises(TypeError, match="expected a list of arrays"):
        aclnn.sum(X)


def test_implied_arguments_follow_new_shapes():
    for size in range(2, 12):  # the later ones come from a template
        image = randoms((size, 4, size, 2))[0]
        outs = torch.empty_like(image), None, None
        assert aclnn.group_norm(image, group=2, out=outs)[0] is outs[0]
        torch.testing.assert_close(outs[0], F.group_norm(image, 2), rtol=1e-4, atol=1e-4)


def test_a_null_is_still_refused_as_on_a_card():
    with refused(NULL, "self is null"):
        aclnn.reduce_sum(None)
    with refused(NULL, "stride is null"):
        aclnn.call("Convolution", IMAGE, FILTERS, stride=None)


def test_some_outputs_are_given_and_the_others_allocated():
    for _ in range(2):
        rstd = torch.zeros(3, 2)[:, :1]
        y, returned = aclnn.rms_norm(X, GAMMA, out=(None, rstd))
        assert returned is rstd
        torch.testing.assert_close(rstd, (X.square().mean(1, keepdim=True) + 1e-6).rsqrt())
        torch.testing.assert_close(y, X * rstd * GAMMA)
    for out in (X, (X,), [X, None]):
        with pytest.raises(TypeError, match=r"out must be a tuple \(y_out, rstd_out\)"):
            aclnn.rms_norm(X, GAMMA, out=out)
    with pytest.raises(TypeError, match="works in place"):
        aclnn.call("InplaceAdd", X, Y, out=X)


def test_the_front_of_an_out_that_shrinks_is_returned():
    x = np.float32([[0, 2], [2, 0]])
    for wrap in (np.asarray, lambda out: aclnn.Tensor.from_buffer(out, "INT64", out.shape)):
        found = aclnn.nonzero(x, out=wrap(np.empty((4, 2), np.int64)))
        assert np.from_dlpack(found).tolist() == [[0, 1], [1, 0]]
    assert aclnn.unique(x, out=(np.empty(4, np.float32), None))[0].tolist() == [0, 2]
    with refused(match="must be contiguous"):
        aclnn.nonzero(x, out=np.empty((2, 4), np.int64).T)


def test_call_and_plan_take_either_spelling_and_enumerations():
    out = torch.empty(3, 3)
    aclnn.plan("Mm", x=X, mat2=Y.T, out=out, cube_math_type="KEEP_DTYPE").run()
    assert torch.equal(aclnn.call("Mm", self=X, mat2=Y.T, cubeMathType="keep_dtype"), out)
    assert aclnn.call("Mm", X, Y.T, out=out) is out
    with pytest.raises(TypeError, match="it got cube_math_type twice"):
        aclnn.call("Mm", X, Y.T, cubeMathType=0, cube_math_type=0)
    for dtype in ("INT8", np.int8, torch.int8, aclnn.DType.INT8, 2):
        assert aclnn.dynamic_quant_v2(X.half(), dst_type=dtype)[0].dtype is torch.int8


def test_every_mode_has_names():
    """But for flags, and those that are reserved or ignored."""
    nameless = "streamMode runMode activationMode convMode ceilMode expertShardType groupMode"
    nameless += " MoeDistributeCombine.*outDtype QuantLightningIndexer.*QuantMode"
    nameless += " maskType innerPrecisionMode LayerNormQuant.quantMode"
    lacking = []
    for operator in OPERATORS:
        for param in operator.inputs:
            is_mode = param.kind.item is Item.INTEGER and re.search("(?i)(mode|type|alg|reduction|layout)$", param.name)
            if is_mode and not re.search(nameless.replace(" ", "|"), f"{operator.name} {param.name}"):
                lacking += [f"{operator.name} {param.name}"] * (not enumeration_of(operator.name, param))
    assert not lacking, f"{lacking} need a row in ops/enumerations.py"


@pytest.mark.parametrize(
    ("mistake", "error", "hint"),
    [
        (lambda: aclnn.sofmax, AttributeError, "did you mean softmax"),
        (lambda: aclnn.aclnnRmsNorm, AttributeError, r"did you mean rms_norm\?"),
        (lambda: aclnn.Tensr, AttributeError, "did you mean Tensor"),
        (lambda: aclnn.qqqq, AttributeError, "`aclnn ops` lists"),
        (lambda: aclnn.call("Sofmax", X), aclnn.Unsupported, "did you mean Softmax"),
        (lambda: aclnn.softmax(X, axis=0), TypeError, r"aclnn.softmax\(\) has no argument 'axis'; did you mean dim\?"),
        (lambda: aclnn.layer_norm(X, normalised_shape=[8]), TypeError, "did you mean normalized_shape"),
        (lambda: aclnn.matmul(X, X, cubeMathType=0), TypeError, "did you mean cube_math_type"),
        (lambda: aclnn.prod(X, keepdims=True), TypeError, "did you mean keepdim"),
        (lambda: aclnn.relu(X, zzz=0), TypeError, "it takes x, out"),
        (lambda: aclnn.plan("RmsNorm", X, GAMMA, eps=0), TypeError, "did you mean epsilon"),
        (lambda: aclnn.mm(X, Y.T, "KEEP_TYPE"), aclnn.AclnnError, "cubeMathType: .*did you mean KEEP_DTYPE"),
        (lambda: aclnn.mm(X, Y.T, 0.5), TypeError, "expected an integer or one of KEEP_DTYPE"),
        (lambda: aclnn.softmax(X, "last"), TypeError, "dim: expected an integer, not str"),
    ],
)
def test_a_mistake_is_answered_with_the_right_name(mistake, error, hint):
    with pytest.raises(error, match=hint):
        mistake()


def test_a_pickled_function_takes_its_chip_along():
    with aclnn.soc("310p"):
        sent = pickle.dumps(aclnn.mm)
    with refused(match="Ascend310P3 multiplies only in FLOAT16"):
        pickle.loads(sent)(X, Y.T)


def test_no_operator_is_loaded_before_one_is_named():
    code = """
        import sys
        from aclnn import *
        from aclnn import toolkit
        hasattr(aclnn, "__wrapped__")
        print({"aclnn.functions.named", "aclnn.ops.norm", "difflib"} & set(sys.modules), aclnn.softmax.__name__)
    """
    assert output_of(code) == "set() softmax"


def test_mypy_checks_calls(tmp_path):
    lines = [
        "import numpy as np, aclnn",
        "from aclnn import rms_norm",
        "x = np.ones(3)",
        "y, rstd = rms_norm(x, [1.0], epsilon=1e-5, out=(x, None))",
        "aclnn.matmul(aclnn.softmax(x, dim=-1), aclnn.cast(x, 'half'), cube_math_type='KEEP_DTYPE')",
        "aclnn.reduce_sum(aclnn.convolution(x, x, stride=2), (0, 1), dtype=np.float32)",
        "aclnn.adds(aclnn.Tensor.meta('half', [3]), np.float16(2))",
        "aclnn.sofmax(x)  # attr-defined",
        "aclnn.softmax(x, axis=0)  # call-arg",
        "aclnn.softmax(x, dim=1.5)  # arg-type",
        "aclnn.softmax('x')  # arg-type",
        "aclnn.matmul(x)  # call-arg",
        "aclnn.matmul(x, x, 'KEEP_TYPE')  # arg-type",
        "aclnn.inplace_add(x, x, out=x)  # call-arg",
        "a, b, c = aclnn.rms_norm(x, x)  # misc",
    ]
    (tmp_path / "calls.py").write_text("\n".join(lines))
    cache = Path(__file__).parents[1] / ".mypy_cache"  # `make lint` has filled it
    done = python("-m", "mypy", "--strict", "--cache-dir", cache, tmp_path / "calls.py")
    found = re.findall(r"calls.py:(\d+): error: .*\[([\w-]+)\]", done.stdout)
    assert found == [(str(n), line.partition("# ")[2]) for n, line in enumerate(lines, 1) if "#" in line], done.stdout
