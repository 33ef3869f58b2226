// CTC on a sequence so long that the kernel cannot keep all of its forward sums.
#pragma once

#include "Support.h"

namespace support
{
/// Returns the loss, and the dot product of its gradient with cos(0), cos(1) and so on. The minibatch has a short
/// sequence before the long one.
inline Numbers LongCtc(size_t steps, const DeviceDescriptor& device)
{
    constexpr size_t classes = 5;
    Numbers scores(classes * steps);
    Numbers labels(classes * steps);
    for (size_t i = 0; i < scores.size(); ++i)
        scores[i] = std::sin(static_cast<double>(i * i));
    for (size_t step = 0; step < steps; ++step)
        labels[step * classes + step % 4] = step % 16 == 15 ? 1 : 2;
    const Numbers certain{100, 0, 0, 0, 0};

    const Variable z = InputVariable({classes}, DataType::Double, true);
    const Variable y = InputVariable({classes}, DataType::Double);
    const FunctionPtr loss = ForwardBackward(LabelsToGraph(y), z, classes - 1, -1);
    const Feed feed{{z, Value::Create({classes}, std::vector{certain, scores}, device)},
                    {y, Value::Create({classes}, std::vector{Numbers{2, 0, 0, 0, 0}, labels}, device)}};
    Feed outputs{{loss, nullptr}};
    Feed gradients{{z, nullptr}};
    loss->Gradients(feed, gradients, outputs, device);
    const Numbers gradient = NumbersOf(gradients.at(z)->Data());
    double product = 0;
    for (size_t i = 0; i < scores.size(); ++i)
        product += gradient[scores.size() + i] * std::cos(static_cast<double>(i));
    return {NumbersOf(outputs.at(loss)->Data())[0], product};
}

/// The expected result for 150 steps, computed with PyTorch's ctc_loss.
inline const Numbers CtcOf150{214.0018464095, 5.945430033263};
} // namespace support
