// The gradients of one learner's parameters, as an update reads them.
#pragma once

#include "Gradients/RowGradient.h"
#include "Lockstep/Variable.h"

#include <unordered_map>
#include <vector>

namespace lockstep
{
using CNTK::Parameter;
using GradientMap = std::unordered_map<Parameter, NDArrayViewPtr>;

/// A gradient is named by the index of its parameter in the learner. It is dense or, for a table such as an
/// embedding, may be a list of the rows in use.
class Gradients
{
public:
    virtual ~Gradients() = default;

    /// Returns the dense gradient, whose contents are stale while RowsOf is not null.
    virtual const std::byte* Dense(size_t parameter) = 0;

    /// Returns null if the gradient is dense.
    virtual RowGradient* RowsOf(size_t /*parameter*/) const { return nullptr; }

    /// Turns every list of rows into a dense gradient.
    virtual void MakeAllDense() {}

    /// Returns all the gradients in the form that Learner::Update takes. Lists of rows are copied, and stay lists.
    virtual GradientMap& AsMap() = 0;
};

/// The gradients that a program passes to Learner::Update, used where they are.
class GivenGradients final : public Gradients
{
public:
    /// Both arguments must outlive this object.
    GivenGradients(const std::vector<Parameter>& parameters, GradientMap& given)
        : m_parameters(parameters), m_given(given)
    {
    }

    /// Throws as GradientOf does. A sparse view is copied into a dense one.
    const std::byte* Dense(size_t parameter) override;
    GradientMap& AsMap() override { return m_given; }

private:
    const std::vector<Parameter>& m_parameters;
    GradientMap& m_given;
    GradientMap m_denseCopies;
};

/// Returns the device of the parameters, and throws unless they are all on the same one.
DeviceDescriptor DeviceOf(const std::vector<Parameter>& parameters);

/// Throws unless the map has a gradient of the parameter's size, element type and device.
const NDArrayView& GradientOf(const GradientMap& gradients, const Parameter& parameter);

/// Returns a hash of the bytes of a dense view, by which ranks can tell whether they hold the same values.
size_t DigestOf(const NDArrayView& view);
} // namespace lockstep
