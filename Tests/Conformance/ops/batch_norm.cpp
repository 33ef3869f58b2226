// BatchNormalization. Statistics print as: running mean | running variance | sample count.
#include "ops/batch_norm.h"

#include <limits>

using namespace probe;

int main(int argc, char** argv)
{
    Start(argc, argv);

    Case("inference", [] { ShowValue(BatchNorm({3}, 100)(Input("x", {3}), false)); });
    Case("inference_spatial", [] { ShowValue(BatchNorm({2}, 100)(Input("x", {2, 2, 2}), true)); });
    Case("inference_epsilon_f64", [] { ShowValue(BatchNorm({2, 2}, 100)(Input("x", {2, 2}), false, 0, 0.25)); });

    Case("gradients", [] {
        const BatchNorm layer({3});
        ShowGradients(layer(Input("x", {3}, {}, 5), false));
        layer.PrintStatistics("statistics");
    });
    Case("gradients_spatial", [] {
        const BatchNorm layer({2});
        ShowGradients(layer(Input("x", {3, 2, 2}, {}, 3), true, 0, 0.1));
        layer.PrintStatistics("statistics");
    });
    Case("gradients_f64", [] { ShowGradients(BatchNorm({2})(Input("x", {2}, {}, 4), false)); });

    const std::vector<size_t> sizes{4, 6, 3, 8};
    Case("last_minibatch_only", [&] { TrainBatchNorm(BatchNorm({3}), {3}, false, 0, sizes); });
    Case("time_constant", [&] { TrainBatchNorm(BatchNorm({3}), {3}, false, 10, sizes); });
    Case("time_constant_spatial", [&] { TrainBatchNorm(BatchNorm({2}), {2, 2, 2}, true, 10, sizes); });
    Case("time_constant_pretrained", [&] { TrainBatchNorm(BatchNorm({3}, 50), {3}, false, 20, sizes); });
    Case("cumulative_average", [&] { TrainBatchNorm(BatchNorm({2}), {3, 1, 2}, true, -1, sizes); });
    Case("frozen_statistics",
         [&] { TrainBatchNorm(BatchNorm({3}, 50), {3}, false, std::numeric_limits<double>::infinity(), sizes); });
}
