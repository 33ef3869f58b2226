// The one table of cases against which every gradient and every kernel is checked.
#pragma once

#include "Support.h"

namespace support
{
/// Creates the inputs, parameters and constants of a test case. Their values are the same in float and in double.
class Leaves
{
public:
    Leaves(DataType type, const DeviceDescriptor& device) : m_type(type), m_device(device) {}

    Variable Input(const NDShape& shape, size_t samples = 3);

    Variable Ragged(const NDShape& shape, const std::vector<size_t>& lengths = {2, 3, 1},
                    const std::wstring& axis = Axis::DefaultDynamicAxis().Name());

    /// Returns labels that are one-hot along the first axis. They are sparse if that is their only axis.
    Variable Labels(const NDShape& shape, size_t samples = 3);
    Variable RaggedLabels(size_t classes);
    Variable Weights(const NDShape& shape);

    /// Returns a double constant in a float case, and a float constant in a double case.
    Variable ForeignConstant(const NDShape& shape);

    const Feed& GetFeed() const { return m_feed; }

private:
    NDArrayViewPtr NextView(DataType type, const NDShape& shape);

    DataType m_type;
    DeviceDescriptor m_device;
    size_t m_seed = 0;
    Feed m_feed;
};

struct OperatorCase
{
    const char* name;
    std::function<FunctionPtr(Leaves&)> build;

    /// False if the gradient is by design not the derivative of the value.
    bool isDerivative = true;
};

std::vector<OperatorCase> MathCases();
std::vector<OperatorCase> ImageCases();
std::vector<OperatorCase> SequenceCases();

/// Returns all cases, from all the files that define some.
const std::vector<OperatorCase>& OperatorTable();
} // namespace support
