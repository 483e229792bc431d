#include <reel/autograd/operations.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/map.hpp>

namespace reel {
namespace {

int axes_of(const char* who, const Tensor& x) {
  if (x.rank() < 3 || x.rank() > 5)
    fail(who, ": the input is ", x.shape(), ", not [batch, sizes..., channels] with 1 to 3 sizes");
  return x.rank() - 2;
}

// [batch, sizes / factor..., channels, factor...]
Array blocks_of(Array x, int64_t factor) {
  const int axes = x.rank() - 2;
  for (int axis = 1; axis <= axes; ++axis) {
    const Tensor split = Tensor(x).unflatten(axis, {x.size(axis) / factor, factor});
    x = split.movedim(axis + 1, -1).release();
  }
  return x;
}

struct Patches {
  Dims kernel, stride, padding, dilation, counts;

  Patches(const char* who, const Dims& sizes, const PerAxis& given, const PatchOptions& options)
      : kernel(given.for_axes(sizes.size(), who, "kernel", 1)),
        stride(options.stride.for_axes(sizes.size(), who, "stride", 1)),
        padding(options.padding.for_axes(sizes.size(), who, "padding", 0)),
        dilation(options.dilation.for_axes(sizes.size(), who, "dilation", 1)) {
    for (int i = 0; i < sizes.size(); ++i) {
      if (sizes[i] + 2 * padding[i] < reach(i))
        fail(who, ": a kernel of ", kernel, " does not fit in ", sizes, " with padding ", padding);
      counts.push_back((sizes[i] + 2 * padding[i] - reach(i)) / stride[i] + 1);
    }
  }

  int64_t reach(int i) const { return (kernel[i] - 1) * dilation[i] + 1; }
};

}  // namespace

Tensor pixel_shuffle(const Tensor& x, int64_t factor) {
  const Shape block = Dims::filled(axes_of("pixel_shuffle", x), factor);
  if (factor < 1 || x.size(-1) % checked_count("pixel_shuffle", block) != 0)
    fail("pixel_shuffle: the channels of ", x.shape(), " do not split into blocks of ", block);
  Shape shape = x.shape().with(-1, x.size(-1) / block.product());
  for (int axis = 1; axis <= block.size(); ++axis) shape[axis] *= factor;
  const Array y = Array::empty(shape, x.dtype(), x.device());
  const Array blocks = blocks_of(y, factor);
  copy_into(blocks, x.array().reshape(blocks.shape()));
  return record("pixel_shuffle", y, {x},
                [factor](Backward& b) { b.give(0, pixel_unshuffle(b.upstream(), factor)); });
}

Tensor pixel_unshuffle(const Tensor& x, int64_t factor) {
  for (int axis = axes_of("pixel_unshuffle", x); axis > 0; --axis) {
    if (factor < 1 || x.size(axis) % factor != 0)
      fail("pixel_unshuffle: the sizes of ", x.shape(), " are not multiples of ", factor);
  }
  const Array blocks = blocks_of(x.array(), factor);
  const Array y = Array::empty(blocks.shape(), x.dtype(), x.device());
  copy_into(y, blocks);
  return record("pixel_unshuffle", Tensor(y).flatten(x.rank() - 1).release(), {x},
                [factor](Backward& b) { b.give(0, pixel_shuffle(b.upstream(), factor)); });
}

Tensor unfold_patches(const Tensor& x, const PerAxis& kernel, const PatchOptions& options) {
  const int axes = axes_of("unfold_patches", x);
  const Patches p("unfold_patches", x.shape().part(1, axes + 1), kernel, options);
  Tensor y = x;
  for (int i = 0; i < axes; ++i) y = pad(y, i + 1, p.padding[i], p.padding[i]);
  for (int i = 0; i < axes; ++i) {
    y = y.unfold(i + 1, p.reach(i), p.stride[i]);
    if (p.dilation[i] > 1) y = y.slice(-1, 0, {}, p.dilation[i]);
  }
  return y.reshape({x.size(0), p.counts.product(), x.size(-1) * p.kernel.product()});
}

Tensor fold_patches(const Tensor& patches, const Dims& sizes, const PerAxis& kernel,
                    const PatchOptions& options) {
  if (sizes.empty() || sizes.size() > 3) fail("fold_patches: give 1 to 3 sizes, not ", sizes);
  const Patches p("fold_patches", sizes, kernel, options);
  if (patches.rank() != 3 || patches.size(1) != p.counts.product() ||
      patches.size(2) % p.kernel.product() != 0)
    fail("fold_patches: the patches are ", patches.shape(), ", not [batch, ", p.counts.product(),
         ", channels * ", p.kernel.product(), "]");
  Shape each = p.kernel;
  each.insert(0, patches.size(2) / p.kernel.product());
  Tensor y = patches.unflatten(2, each).unflatten(1, p.counts);
  for (int i = sizes.size() - 1; i >= 0; --i) {
    if (p.dilation[i] > 1)
      y = slice_scatter(zeros(y.shape().with(-1, p.reach(i)), options_of(y)), y, -1, 0, {},
                        p.dilation[i]);
    y = overlap_add(y, i + 1, sizes[i] + 2 * p.padding[i], p.stride[i])
            .narrow(i + 1, p.padding[i], sizes[i]);
  }
  return y;
}

}  // namespace reel
