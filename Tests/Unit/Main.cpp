#define BOOST_TEST_MODULE Lockstep
#include <boost/test/unit_test.hpp>
