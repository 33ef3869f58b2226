// Counts the faulty sequences that a scan of a file skips under maxErrors, and makes the warnings about them.
#pragma once

#include "Readers/DataFile.h"

namespace lockstep
{
class SkippedSequences
{
public:
    SkippedSequences(std::string path, size_t maxErrors) : m_path(std::move(path)), m_maxErrors(maxErrors) {}

    size_t Count() const { return m_count; }

    /// Counts a skipped sequence, or throws the fault if that would exceed maxErrors.
    void Add(const std::string& fault)
    {
        if (++m_count > m_maxErrors)
            ThrowPastMaxErrors(fault, m_maxErrors);
        if (m_firstFaults.size() < MostWarnings)
            m_firstFaults.push_back(fault);
    }

    /// Throws the error for a file that has no usable sequence.
    [[noreturn]] void ReportNothingLeft() const
    {
        throw DataFault(m_count == 0 ? m_path + ": the file has no samples"
                                     : m_firstFaults.front() + "; and the file has no sequence without a fault");
    }

    /// Appends a warning for each of the first faults, and one that counts the rest.
    void Describe(std::vector<std::string>& warnings) const
    {
        for (const std::string& fault : m_firstFaults)
            warnings.push_back(fault + "; the sequence is left out");
        if (m_count > MostWarnings)
            warnings.push_back(m_path + ": " + std::to_string(m_count - MostWarnings) +
                               " more faulty sequences are left out");
    }

private:
    static constexpr size_t MostWarnings = 100;

    std::string m_path;
    size_t m_maxErrors;
    size_t m_count = 0;
    std::vector<std::string> m_firstFaults;
};
} // namespace lockstep
