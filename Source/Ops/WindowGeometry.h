// CNTK's rules for sliding a window over a sample, shared by convolution and pooling.
#pragma once

#include "Graph/Operator.h"

namespace lockstep
{
/// The attributes that SlideAlong reads.
Dictionary WindowAttributes(const NDShape& strides, const std::vector<bool>& autoPadding, const NDShape& lowerPad = {0},
                            const NDShape& upperPad = {0});

std::vector<CNTK::DictionaryValue> AsDictionaryValues(const std::vector<bool>& flags);

/// The window along one axis of `input`. A list of settings repeats its last entry up to `windowRank`;
/// beyond that an axis has stride 1 and no padding.
ir::WindowAxis SlideAlong(const OpUse& use, const NDShape& input, size_t axis, size_t size, size_t windowRank);

/// The window along the first `rank` axes of `input`, in the IR's order. `sizes` is 1 where it has no entry.
ir::Window Slide(const OpUse& use, const NDShape& input, size_t rank, const NDShape& sizes);

/// The output pixels, in CNTK's order.
NDShape OutputPixels(const ir::Window& window);

/// From CNTK's planes of pixels to the IR's channels-last images, and back.
ir::Expr ToChannelsLast(ir::Expr planes, const ir::Window& window);
ir::Expr ToPlanes(ir::Expr image);
} // namespace lockstep
