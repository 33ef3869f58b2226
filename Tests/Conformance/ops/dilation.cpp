// Dilated convolution.
#include "ops/dilation.h"

using namespace probe;

int main(int argc, char** argv)
{
    Start(argc, argv);
    Case("valid",
         [] { ShowGradients(Dilated(Param("k", {2, 2, 2, 2}), Input("x", {5, 4, 2}), {1, 1, 2}, false, {2, 2, 1})); });
    Case("padded",
         [] { ShowGradients(Dilated(Param("k", {3, 3, 1, 2}), Input("x", {5, 5, 1}), {1, 1, 1}, true, {2, 2, 1})); });
    Case("one_axis_strided",
         [] { ShowGradients(Dilated(Param("k", {3, 2, 1, 1}), Input("x", {9, 4, 1}), {2, 1, 1}, false, {3, 1, 1})); });
}
