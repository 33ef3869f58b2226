// Checks the random numbers against the known answers for Philox4x32-10 that its authors publish with Random123.
#include "Kernels/Philox.h"
#include "Support.h"

BOOST_AUTO_TEST_SUITE(PhiloxTests)

BOOST_AUTO_TEST_CASE(KnownAnswers)
{
    using lockstep::RandomBlock;
    using lockstep::RandomWords;
    BOOST_TEST((RandomBlock(0, 0, 0) == RandomWords{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
    BOOST_TEST((RandomBlock(UINT64_MAX, UINT64_MAX, UINT64_MAX) ==
                RandomWords{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
    BOOST_TEST((RandomBlock(0x299f31d0a4093822, 0x0370734413198a2e, 0x85a308d3243f6a88) ==
                RandomWords{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

BOOST_AUTO_TEST_SUITE_END()
