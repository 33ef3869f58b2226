// The `cntk` program.
#include "BrainScript/Actions/Program.h"

int main(int argc, char** argv)
{
    return lockstep::brainscript::RunProgram({argv + 1, argv + argc});
}
