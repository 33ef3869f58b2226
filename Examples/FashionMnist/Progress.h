// Prints how training is going, every few seconds.
#pragma once

#include <chrono>
#include <cstdio>

class Progress
{
public:
    explicit Progress(size_t totalSamples) : m_total(static_cast<double>(totalSamples)) {}

    void Add(size_t samples, double meanLoss)
    {
        m_done += static_cast<double>(samples);
        m_recentSamples += static_cast<double>(samples);
        m_recentLoss += meanLoss * static_cast<double>(samples);
        const double elapsed = Elapsed();
        if (elapsed - m_lastShown < 2 && m_done < m_total)
            return;

        const double speed = m_done / elapsed;
        std::printf("%3.0f%%  loss %.3f  %6.0f samples/s  %3.0f s left\n", 100 * m_done / m_total,
                    m_recentLoss / m_recentSamples, speed, (m_total - m_done) / speed);
        std::fflush(stdout);
        m_lastShown = elapsed;
        m_recentSamples = m_recentLoss = 0;
    }

    double Elapsed() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - m_start).count(); }

private:
    std::chrono::steady_clock::time_point m_start = std::chrono::steady_clock::now();
    double m_total;
    double m_done = 0;
    double m_lastShown = 0;
    double m_recentSamples = 0;
    double m_recentLoss = 0;
};
