"""Writes what PyTorch gives for each module, loss, optimizer and schedule, in float64.

    python tests/golden/make_golden.py

It needs torch, torchaudio and safetensors. The tests read the files that it writes beside itself.

A module or a loss is trained for 20 steps of plain SGD, on its weights and its floating inputs. Images
and sequences have their channels last, as in Reel. Where PyTorch has no such thing, the paper's
formula is written out here.
"""

import math
from pathlib import Path

import torch
import torch.nn.functional as F
import torchaudio
from safetensors.torch import save_file
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

torch.set_default_dtype(torch.float64)
STEPS = 20
LENGTHS = [4, 2, 3]


def draw(*shape):
    """Numbers that float16 holds, so that they are stored in few bytes."""
    return torch.randn(*shape).half().double()


def flat(tensors):
    return torch.cat([tensor.detach().double().flatten() for tensor in tensors])


def objective(output):
    return (output * torch.cos(torch.arange(output.numel()) + 1.0)).sum() + 0.1 * (output * output).sum()


def trained(results, name, module, forward, inputs):
    module = module or nn.Module()
    with torch.no_grad():
        for weight in module.parameters():
            weight.copy_((weight + 0.2 * draw(weight.shape)).half())
    for key, value in module.state_dict().items():
        results[f"{name}/weights/{key}"] = value.half() if value.is_floating_point() else value.clone()
    for i, value in enumerate(inputs):
        results[f"{name}/inputs/{i}"] = value.half() if value.is_floating_point() else value
    learnt = [x.requires_grad_() for x in inputs if x.is_floating_point()]
    learnt += [weight for _, weight in sorted(module.named_parameters())]

    def output():
        value = forward(module, *inputs)
        return torch.cat([part.flatten() for part in (value if isinstance(value, tuple) else [value])])

    losses = []
    for step in range(STEPS):
        value = output()
        losses.append(objective(value))
        gradients = torch.autograd.grad(losses[-1], learnt)
        if step == 0:
            results[f"{name}/first"] = flat([value, *gradients])
        with torch.no_grad():
            for weight, gradient in zip(learnt, gradients):
                weight -= 0.002 * gradient
    module.eval()
    results[f"{name}/last"] = flat([*losses, output(), *(value for _, value in sorted(module.named_buffers()))])


def plain(module, *inputs):
    return module(*inputs)


def image(module, x):
    return module(x.movedim(-1, 1)).movedim(1, -1)


def padding(lengths, size):
    return torch.arange(size) >= lengths[:, None]


def live_frames(module, x, lengths):
    """Batch statistics of the frames that are not padding."""
    return module(x[~padding(lengths, x.size(1))])


def each_sample(module, x, lengths):
    return tuple(image(module, x[n : n + 1, :length]) for n, length in enumerate(lengths))


def recurrent(module, x, lengths, *state):
    packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
    y, last = module(packed, *([state if len(state) == 2 else state[0]] if state else []))
    return (pad_packed_sequence(y, batch_first=True)[0], *(last if isinstance(last, tuple) else [last]))


def future(size):
    return torch.ones(size, size, dtype=torch.bool).triu(1)


def rotate(x, interleaved):
    """Su and others, 2021: each pair is a complex number, turned by its position."""
    size = x.size(-1)
    pairs = x.unflatten(-1, (-1, 2)) if interleaved else x.unflatten(-1, (2, -1)).transpose(-1, -2)
    angles = torch.outer(torch.arange(x.size(-2)) + 0.0, 10000 ** (-torch.arange(0, size, 2) / size))
    turned = torch.view_as_real(torch.view_as_complex(pairs.contiguous()) * torch.polar(torch.ones(()), angles))
    return (turned if interleaved else turned.transpose(-1, -2)).flatten(-2)


def rotary_attention(module, x):
    q, k, v = F.linear(x, module.in_proj_weight, module.in_proj_bias).unflatten(-1, (3, 1, -1)).permute(2, 0, 3, 1, 4)
    y = F.scaled_dot_product_attention(rotate(q, False), rotate(k, False), v, is_causal=True)
    return module.out_proj(y.transpose(1, 2).flatten(2))


def modules(add):
    lengths = torch.tensor(LENGTHS)
    add("Linear", nn.Linear(3, 2), plain, draw(2, 2, 3))
    add("Embedding", nn.Embedding(4, 3, padding_idx=1), plain, torch.tensor([[0, 1, 3], [3, 3, 1]]))
    add("PReLU", nn.PReLU(3), image, draw(2, 2, 3))
    add("Conv1d", nn.Conv1d(4, 2, 3, 2, 2, 2, 2), image, draw(2, 6, 4))
    add("Conv2d", nn.Conv2d(2, 4, (3, 2), (2, 1), (1, 0), (1, 2), 2), image, draw(2, 4, 4, 2))
    add("Conv3d", nn.Conv3d(2, 2, 2, (1, 2, 1), 1, bias=False), image, draw(1, 2, 3, 2, 2))
    add("ConvTranspose1d", nn.ConvTranspose1d(4, 2, 3, 2, 1, 1, 2, True, 2), image, draw(2, 3, 4))
    add("ConvTranspose1d wide", nn.ConvTranspose1d(2, 3, 2, 1, 0, 2, 1, True, 3), image, draw(2, 3, 2))
    add("ConvTranspose1d depthwise", nn.ConvTranspose1d(3, 3, 3, 1, 1, groups=3), image, draw(2, 4, 3))
    add("ConvTranspose2d", nn.ConvTranspose2d(2, 3, (2, 3), (3, 2), (0, 1), (2, 0)), image, draw(1, 2, 3, 2))
    add("ConvTranspose3d", nn.ConvTranspose3d(2, 1, 2, (1, 2, 1), bias=False), image, draw(1, 2, 2, 2, 2))
    add("MaxPool 1", nn.MaxPool1d(2, 1, 1, 2), image, draw(2, 5, 2))
    add("MaxPool 2", nn.MaxPool2d(3, 2, 1, ceil_mode=True), image, draw(2, 4, 5, 2))
    add("MaxPool 3", nn.MaxPool3d((1, 2, 2)), image, draw(1, 2, 3, 4, 2))
    add("AvgPool 1", nn.AvgPool1d(3, 2, 1, True), image, draw(2, 6, 2))
    add("AvgPool 2", nn.AvgPool2d((2, 3), 2, 1, True, False), image, draw(1, 5, 4, 2))
    add("AvgPool 3", nn.AvgPool3d(2), image, draw(1, 2, 3, 4, 2))
    add("AdaptiveMaxPool", nn.AdaptiveMaxPool2d((3, 2)), image, draw(1, 5, 4, 2))
    add("AdaptiveAvgPool", nn.AdaptiveAvgPool3d((3, 2, 3)), image, draw(1, 5, 4, 2, 1))
    add("AdaptiveAvgPool global", nn.AdaptiveAvgPool2d(1), image, draw(2, 3, 2, 2))
    add("Upsample", nn.Upsample(scale_factor=(2, 3)), image, draw(1, 2, 2, 2))
    add("nearest", nn.Upsample((3, 7)), image, draw(1, 5, 3, 1))
    add("linear", nn.Upsample((3, 5, 1), mode="trilinear"), image, draw(1, 4, 2, 3, 1))
    add("linear corners", nn.Upsample(6, mode="linear", align_corners=True), image, draw(1, 3, 2))
    add("cubic", nn.Upsample((5, 2), mode="bicubic"), image, draw(1, 3, 5, 1))
    add("LayerNorm", nn.LayerNorm(4, 1e-3), plain, draw(2, 2, 4))
    add("LayerNorm no bias", nn.LayerNorm(4, bias=False), plain, draw(3, 4))
    add("RMSNorm", nn.RMSNorm(4, 1e-6), plain, draw(3, 4))
    add("GroupNorm", nn.GroupNorm(2, 4), image, draw(2, 2, 2, 4))
    add("GroupNorm lengths", nn.GroupNorm(2, 4), each_sample, draw(3, 4, 4), lengths)
    add("InstanceNorm", nn.InstanceNorm1d(2, affine=True), image, draw(2, 5, 2))
    add("BatchNorm", nn.BatchNorm2d(3, momentum=0.2), image, draw(2, 2, 2, 3))
    add("BatchNorm lengths", nn.BatchNorm1d(3), live_frames, draw(3, 4, 3), lengths)
    inner = nn.Sequential(nn.Flatten(), nn.Linear(8, 2))
    add("Sequential", nn.Sequential(nn.Conv2d(1, 2, 2), nn.Tanh(), inner), lambda m, x: m(x.movedim(-1, 1)), draw(2, 3, 3, 1))


def sequences(add):
    lengths = torch.tensor(LENGTHS)
    both = {"batch_first": True, "bidirectional": True, "num_layers": 2}
    add("RNN", nn.RNN(2, 3, **both), recurrent, draw(3, 4, 2), lengths)
    add("RNN relu", nn.RNN(2, 3, nonlinearity="relu", bias=False, batch_first=True), plain, draw(2, 3, 2))
    add("LSTM", nn.LSTM(3, 2, **both), recurrent, draw(3, 4, 3), lengths, draw(4, 3, 2), draw(4, 3, 2))
    add("GRU", nn.GRU(3, 2, **both), recurrent, draw(3, 4, 3), lengths, draw(4, 3, 2))

    def attention(**options):
        return nn.MultiheadAttention(4, 2, batch_first=True, **options)

    def self_attention(module, x, lengths):
        return module(x, x, x, key_padding_mask=padding(lengths, 4), attn_mask=future(4))[0]

    def masked(module, x, memory, mask):
        return module(x, memory, memory, attn_mask=~mask)[0]

    def biased(module, q, k, v, mask):
        return module(q, k, v, attn_mask=mask)[0]

    def grouped(_, q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=0.3, enable_gqa=True)

    add("self-attention", attention(), self_attention, draw(3, 4, 4), lengths)
    add("cross-attention", attention(), masked, draw(2, 2, 4), draw(2, 3, 4), torch.tensor([[1, 0, 1], [0, 1, 1]]) > 0)
    unequal = attention(kdim=2, vdim=3, bias=False)
    add("attention widths", unequal, biased, draw(1, 2, 4), draw(1, 3, 2), draw(1, 3, 3), draw(2, 3))
    add("attention groups", None, grouped, draw(1, 4, 2, 2), draw(1, 2, 3, 2), draw(1, 2, 3, 3))
    add("rotary attention", nn.MultiheadAttention(4, 1), rotary_attention, draw(2, 3, 4))
    add("rotary interleaved", None, lambda _, x: rotate(x, True), draw(2, 3, 6))

    def encode(module, x, lengths):
        return module(x, src_key_padding_mask=padding(lengths, 4))[~padding(lengths, 4)]

    def decode(module, x, memory, lengths):
        return module(x, memory, tgt_mask=future(2), memory_key_padding_mask=padding(lengths, 4))

    layer = nn.TransformerEncoderLayer(4, 2, 5, 0.0, batch_first=True)
    add("TransformerEncoder", nn.TransformerEncoder(layer, 2, enable_nested_tensor=False), encode, draw(3, 4, 4), lengths)
    layer = nn.TransformerDecoderLayer(4, 2, 3, 0.0, "gelu", batch_first=True, norm_first=True)
    add("TransformerDecoder", nn.TransformerDecoder(layer, 1, nn.LayerNorm(4)), decode, draw(3, 2, 4), draw(3, 4, 4), lengths)

    # torchaudio lets padding into its convolution, so it is given none.
    def conform(module, x):
        return module(x, torch.full((len(x),), x.size(1)))[0]

    def conform_each(module, x, lengths):
        return tuple(conform(module, x[n : n + 1, :length]) for n, length in enumerate(lengths))

    add("Conformer", torchaudio.models.Conformer(4, 2, 3, 2, 3), conform, draw(2, 4, 4))
    alone = torchaudio.models.Conformer(4, 1, 2, 1, 3, use_group_norm=True, convolution_first=True)
    add("Conformer lengths", alone, conform_each, draw(3, 4, 4), lengths)


def losses(add_module):
    def add(name, loss, *inputs):
        add_module(name, None, lambda _, *x: loss(*x), *inputs)

    weight = torch.tensor([0.5, 2, 1, 0.25])
    targets = torch.tensor([[1, 3, 2], [0, 1, 1]])
    signs = torch.tensor([1, -1, -1, 1])

    def cross_entropy(**options):
        return lambda x, y: F.cross_entropy(x.movedim(-1, 1), y, **options)

    add("cross_entropy", cross_entropy(), draw(2, 3, 4), targets)
    for reduction in ("mean", "sum", "none"):
        loss = cross_entropy(weight=weight, ignore_index=3, label_smoothing=0.2, reduction=reduction)
        add(f"cross_entropy {reduction}", loss, draw(2, 3, 4), targets.clone())
    add("cross_entropy soft", lambda x, y: F.cross_entropy(x, y.softmax(-1), weight, label_smoothing=0.1), draw(3, 4), draw(3, 4))
    add("nll", lambda x, y: F.nll_loss(x.movedim(-1, 1), y, weight, ignore_index=2), draw(2, 3, 4), targets.clone())
    add("binary", lambda x, y: F.binary_cross_entropy(x.sigmoid(), y.sigmoid(), weight), draw(2, 4), draw(2, 4))
    add(
        "binary logits",
        lambda x, y: F.binary_cross_entropy_with_logits(x, y.double(), weight, pos_weight=weight.flip(0), reduction="none"),
        draw(2, 4),
        draw(2, 4) > 0,
    )
    add("kl_div", lambda x, y: F.kl_div(x.log_softmax(-1), y.softmax(-1), reduction="batchmean"), draw(3, 4), draw(3, 4))
    add("kl_div log", lambda x, y: F.kl_div(x, y, reduction="sum", log_target=True), draw(2, 3), draw(2, 3))
    add("mse", F.mse_loss, draw(2, 3), draw(2, 3))
    add("l1", lambda x, y: F.l1_loss(x, y, reduction="sum"), draw(2, 3), draw(2, 3))
    add("huber", lambda x, y: F.huber_loss(x, y, reduction="none", delta=0.8), draw(3, 3), draw(3, 3))
    add("poisson", lambda x, y: F.poisson_nll_loss(x, y.double(), full=True), draw(2, 3), targets.clone())
    add("poisson rate", lambda x, y: F.poisson_nll_loss(x.exp(), y.abs(), log_input=False), draw(2, 3), draw(2, 3))
    add("gaussian", lambda x, y, v: F.gaussian_nll_loss(x, y, v.exp(), full=True), draw(3, 2), draw(3, 2), draw(3, 1))
    add("margin_ranking", lambda a, b, s: F.margin_ranking_loss(a, b, s, 0.5), draw(4), draw(4), signs)
    add("cosine_embedding", lambda a, b, s: F.cosine_embedding_loss(a, b, s, -0.5), draw(4, 3), draw(4, 3), signs.clone())
    add("multi_margin", lambda x, y: F.multi_margin_loss(x, y, 2, 0.7, weight), draw(3, 4), targets[0].clone())
    add("triplet", lambda *x: F.triplet_margin_loss(*x, 1.5, 3, swap=True), draw(4, 3), draw(4, 3), draw(4, 3))


class Adan(torch.optim.Optimizer):
    """Algorithm 1 of Xie and others, 2022, with each average divided by its total weight."""

    def __init__(self, weights, lr, weight_decay):
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self):
        b1, b2, b3 = 0.02, 0.08, 0.01
        (group,) = self.param_groups
        for w in group["params"]:
            g = w.grad
            k, m, v, n, previous = self.state[w].get("all", (0, 0, 0, 0, g))
            k += 1
            m = (1 - b1) * m + b1 * g
            v = (1 - b2) * v + b2 * (g - previous)
            n = (1 - b3) * n + b3 * (g + (1 - b2) * (g - previous)) ** 2
            self.state[w]["all"] = (k, m, v, n, g.clone())
            m, v, n = (x / (1 - (1 - b) ** k) for x, b in ((m, b1), (v, b2), (n, b3)))
            w.copy_((w - group["lr"] * (m + (1 - b2) * v) / (n.sqrt() + 1e-8)) / (1 + group["lr"] * group["weight_decay"]))


class ExactMuon(torch.optim.Optimizer):
    """Muon by its polynomial on the singular values. PyTorch's rounds to bfloat16."""

    def __init__(self, weights, lr):
        super().__init__(weights, {"lr": lr})

    @torch.no_grad()
    def step(self):
        (group,) = self.param_groups
        for w in group["params"]:
            self.state[w]["momentum"] = 0.95 * self.state[w].get("momentum", 0) + w.grad
            u, s, vt = torch.linalg.svd(w.grad + 0.95 * self.state[w]["momentum"], full_matrices=False)
            s = s / s.norm()
            for _ in range(5):
                s = 3.4445 * s - 4.775 * s**3 + 2.0315 * s**5
            w.mul_(1 - 0.1 * group["lr"]).sub_(group["lr"] * math.sqrt(max(1, w.size(0) / w.size(1))) * (u * s) @ vt)


def start():
    """A tall matrix and a wide one."""
    values = torch.sin(torch.arange(12) * 1.7 + 0.5)
    return [nn.Parameter(values[:6].view(3, 2).clone()), nn.Parameter(values[6:].view(2, 3).clone())]


def bowl(a, b):
    return ((a @ b - torch.cos(torch.arange(9.0)).view(3, 3)) ** 2).sum() + (a**4).sum() + 0.1 * (b * b).sum()


def optimizers(results):
    def run(name, make, before_step=lambda weights, step: None):
        weights = start()
        optimizer = make(weights)
        path = []

        def closure():
            optimizer.zero_grad()
            loss = bowl(*weights)
            loss.backward()
            return loss

        for step in range(STEPS):
            if isinstance(optimizer, torch.optim.LBFGS):
                optimizer.step(closure)
            else:
                closure()
                before_step(weights, step)
                optimizer.step()
            path.append(flat(weights))
        results[name] = torch.stack(path)

    def clip(weights, _):
        nn.utils.clip_grad_norm_(weights, 2)
        nn.utils.clip_grad_value_(weights, 0.7)

    def sometimes_unused(weights, step):
        if step % 3 == 0:
            weights[1].grad = None

    def groups(weights):
        return [{"params": weights[:1], "weight_decay": 0.3}, {"params": weights[1:], "lr": 0.01}]

    o = torch.optim
    run("SGD", lambda w: o.SGD(w, 0.03))
    run("SGD momentum", lambda w: o.SGD(w, 0.02, 0.8, 0.3, 0.1), sometimes_unused)
    run("SGD nesterov", lambda w: o.SGD(groups(w), 0.02, 0.8, nesterov=True), clip)
    run("Adam", lambda w: o.Adam(w, 0.05, (0.8, 0.9), 1e-3, 0.1), clip)
    run("AdamW", lambda w: o.AdamW(groups(w), 0.05), sometimes_unused)
    run("AdaGrad", lambda w: o.Adagrad(w, 0.2, 0.05, 0.1, 0.3))
    run("RMSprop", lambda w: o.RMSprop(w))
    run("RMSprop centered", lambda w: o.RMSprop(w, 0.01, 0.9, 1e-3, 0.1, 0.5, True))
    run("Adan", lambda w: Adan(w, 0.02, 0.1))
    run("Muon", lambda w: ExactMuon(w, 0.02))
    run("Muon bfloat16", lambda w: o.Muon(w, 0.02, nesterov=False, adjust_lr_fn="match_rms_adamw"))
    run("LBFGS", lambda w: o.LBFGS(w, 0.3, 1, history_size=3))
    run("LBFGS iterations", lambda w: o.LBFGS(w, 0.1, 3, 100))
    run("LBFGS wolfe", lambda w: o.LBFGS(w, 6, 1, 25, history_size=4, line_search_fn="strong_wolfe"))
    run("LBFGS wolfe short", lambda w: o.LBFGS(w, 0.002, 1, 25, line_search_fn="strong_wolfe"))

    model = nn.ParameterList(start())
    average = o.swa_utils.AveragedModel(model, multi_avg_fn=o.swa_utils.get_ema_multi_avg_fn(0.8))
    for weights in results["SGD"]:
        nn.utils.vector_to_parameters(weights.clone(), model.parameters())
        average.update_parameters(model)
    results["MovingAverage"] = flat(average.module.parameters())


def schedules(results):
    def run(name, make, metrics=None):
        optimizer = torch.optim.SGD(start(), 1)
        schedule = make(optimizer)
        rates = []
        for step in range(STEPS):
            rates.append(optimizer.param_groups[0]["lr"])
            optimizer.step()
            schedule.step(*([metrics[step]] if metrics else []))
        results[name] = torch.tensor(rates)

    s = torch.optim.lr_scheduler
    run("constant", lambda o: s.ConstantLR(o, 0.25, 6))
    run("linear", lambda o: s.LinearLR(o, 0.1, 0.8, 12))
    run("step", lambda o: s.StepLR(o, 6, 0.5))
    run("exponential", lambda o: s.ExponentialLR(o, 0.9))
    run("cosine", lambda o: s.CosineAnnealingLR(o, STEPS, 0.1))
    run("restarts", lambda o: s.CosineAnnealingWarmRestarts(o, 7))
    run("one_cycle", lambda o: s.OneCycleLR(o, 1, STEPS, cycle_momentum=False))
    run("noam", lambda o: s.LambdaLR(o, lambda step: 5**0.5 * min((step + 1) ** -0.5, (step + 1) * 5**-1.5)))
    run("product", lambda o: s.ChainedScheduler([s.ExponentialLR(o, 0.9), s.StepLR(o, 6, 0.5)]))
    metrics = [1 + 1 / (1 + step % 11) - 0.3 * (step > 13) for step in range(STEPS)]
    run("plateau", lambda o: s.ReduceLROnPlateau(o, "min", 0.5, 1, 0.05, cooldown=1, min_lr=0.1), metrics)
    run("plateau max", lambda o: s.ReduceLROnPlateau(o, "max", 0.5, 2), metrics)


def main():
    torch.backends.mha.set_fastpath_enabled(False)
    for group in (modules, sequences, losses, optimizers, schedules):
        results = {}
        torch.manual_seed(0)
        if group in (optimizers, schedules):
            group(results)
        else:
            group(lambda name, module, forward, *inputs, results=results: trained(results, name, module, forward, inputs))
        contiguous = {key: value.detach().clone().contiguous() for key, value in results.items()}
        save_file(contiguous, Path(__file__).parent / f"{group.__name__}.safetensors")


if __name__ == "__main__":
    main()
