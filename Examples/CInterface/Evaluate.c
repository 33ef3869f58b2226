// Evaluates a model from C. The model must have one argument, whose shape is fixed.
//
//     evaluate MODEL < samples.txt
//
// The input is numbers between blanks. For each sample, the program prints every output. A recurrent model takes the
// samples as the steps of one sequence.
#include <CNTKLibraryC.h>

#include <stdio.h>
#include <stdlib.h>

static void Fail(const char* message)
{
    fprintf(stderr, "evaluate: %s\n", message);
    exit(EXIT_FAILURE);
}

static void Check(CNTK_StatusCode status)
{
    if (status.value != CNTK_SUCCESS)
        Fail(status.description);
}

static size_t SizeOf(CNTK_Shape shape)
{
    size_t size = 1;
    for (uint32_t axis = 0; axis < shape.size; ++axis)
        size *= shape.value[axis];
    return size;
}

// Returns false at the end of the input.
static bool ReadSample(CNTK_Value sample)
{
    for (size_t i = 0; i < SizeOf(sample.shape); ++i)
    {
        const int found = scanf("%f", &sample.data[i]);
        if (found == EOF && i == 0)
            return false;
        if (found != 1)
            Fail("the input must be whole samples, as numbers between blanks");
    }
    return true;
}

int main(int argc, char** argv)
{
    if (argc != 2)
        Fail("usage: evaluate MODEL < samples.txt");

    CNTK_ModelHandle model;
    CNTK_Variable* arguments;
    CNTK_Variable* outputs;
    uint32_t argumentCount;
    uint32_t outputCount;
    Check(CNTK_LoadModel(argv[1], NULL, &model));
    Check(CNTK_GetModelArgumentsInfo(model, &arguments, &argumentCount));
    Check(CNTK_GetModelOutputsInfo(model, &outputs, &outputCount));
    if (argumentCount != 1)
        Fail("the model must have one argument");

    const CNTK_Value sample = {arguments[0].shape, calloc(SizeOf(arguments[0].shape), sizeof(float))};
    if (!sample.data)
        Fail("there is not enough memory for a sample");

    // The first call allocates the results, and the later ones write to them again.
    CNTK_Value* results = NULL;
    for (bool reset = true; ReadSample(sample); reset = false)
    {
        Check(CNTK_EvaluateSequence(model, arguments, &sample, &reset, 1, outputs, outputCount, &results));
        for (uint32_t output = 0; output < outputCount; ++output)
        {
            printf("%s:", outputs[output].name);
            for (size_t i = 0; i < SizeOf(results[output].shape); ++i)
                printf(" %g", results[output].data[i]);
            printf("\n");
        }
    }

    for (uint32_t output = 0; output < outputCount; ++output)
    {
        if (results)
            CNTK_CleanValue(&results[output]);
        CNTK_CleanVariable(&outputs[output]);
    }
    CNTK_ReleaseArray(results);
    CNTK_ReleaseArray(outputs);
    CNTK_CleanVariable(&arguments[0]);
    CNTK_ReleaseArray(arguments);
    CNTK_ReleaseModel(model);
    free(sample.data);
    return EXIT_SUCCESS;
}
