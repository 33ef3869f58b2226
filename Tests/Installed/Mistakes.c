// Mistakes MODEL: the C interface has CNTK's binary layout, and answers each wrong call with a status. MODEL has one
// argument "x", a sequence of 3 numbers, and the outputs "classes" and "hidden".
#include <CNTKLibraryC.h>

#include <assert.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static_assert(sizeof(CNTK_StatusCode) == 4100 && offsetof(CNTK_StatusCode, description) == 4, "status");
static_assert(sizeof(CNTK_DeviceDescriptor) == 8 && offsetof(CNTK_DeviceDescriptor, id) == 4, "device");
static_assert(sizeof(CNTK_Shape) == 16 && offsetof(CNTK_Shape, size) == 8, "shape");
static_assert(sizeof(CNTK_Variable) == 24 && offsetof(CNTK_Variable, shape) == 8, "variable");
static_assert(sizeof(CNTK_Value) == 24 && offsetof(CNTK_Value, data) == 16, "value");
static_assert(CNTK_DeviceKind_GPU == 1 && CNTK_ModelParameterClone == 1 && CNTK_ModelParameterFreeze == 2, "enums");

enum
{
    Success = 0,
    NoModel = -1,
    Null = -2,
    Failure = -3,
};

#define EXPECT(call, code, fragment) Expect(call, code, fragment, __LINE__)

static void Expect(CNTK_StatusCode status, int code, const char* fragment, int line)
{
    if (status.value == code && strstr(status.description, fragment))
        return;
    printf("line %d gave %d: %s\n", line, status.value, status.description);
    exit(EXIT_FAILURE);
}

static void CheckLoading(const char* path, const char* notAModel)
{
    CNTK_DeviceDescriptor* devices;
    uint32_t count;
    EXPECT(CNTK_AllDevices(NULL, &count), Null, "devices");
    EXPECT(CNTK_AllDevices(&devices, NULL), Null, "size");
    EXPECT(CNTK_DefaultDevice(NULL), Null, "device");

    CNTK_ModelHandle model = &model;
    EXPECT(CNTK_LoadModel(NULL, NULL, &model), Null, "modelFilePath");
    assert(model == CNTK_INVALID_MODEL_HANDLE);
    EXPECT(CNTK_LoadModel(path, NULL, NULL), Null, "model");
    EXPECT(CNTK_LoadModel("", NULL, &model), Failure, "cannot");
    EXPECT(CNTK_LoadModel(notAModel, NULL, &model), Failure, notAModel);
    EXPECT(CNTK_LoadModel(path, &(CNTK_DeviceDescriptor){5, 0}, &model), Failure, "5 is not a CNTK_DeviceKind");
    EXPECT(CNTK_LoadModel(path, &(CNTK_DeviceDescriptor){CNTK_DeviceKind_GPU, 999}, &model), Failure, "GPU 999");

    // With one of the two beginnings, the description has room for only half of a character at its end.
    for (size_t start = 1; start <= 2; ++start)
    {
        char longPath[6000] = "aa";
        for (size_t i = start; i + 2 < sizeof longPath; i += 2)
            memcpy(longPath + i, "\xC3\xA9", 2);
        const CNTK_StatusCode status = CNTK_LoadModel(longPath, NULL, &model);
        const size_t length = strlen(status.description);
        assert(status.value == Failure && length >= 4094 && status.description[length - 1] == '\xA9');
    }
}

static void CheckHandles(CNTK_ModelHandle model)
{
    CNTK_ModelHandle clone;
    CNTK_Variable* variables;
    uint32_t count;
    EXPECT(CNTK_CloneModel(NULL, CNTK_ModelParameterShare, false, &clone), NoModel, "model");
    EXPECT(CNTK_CloneModel(model, CNTK_ModelParameterShare, false, NULL), Null, "cloned");
    EXPECT(CNTK_CloneModel(model, 7, false, &clone), Failure, "7 is not");
    EXPECT(CNTK_GetModelArgumentsInfo(NULL, &variables, &count), NoModel, "model");
    EXPECT(CNTK_GetModelArgumentsInfo(model, NULL, &count), Null, "arguments");
    EXPECT(CNTK_GetModelArgumentsInfo(model, &variables, NULL), Null, "numArguments");
    EXPECT(CNTK_GetModelOutputsInfo(NULL, &variables, &count), NoModel, "model");
    EXPECT(CNTK_GetModelOutputsInfo(model, NULL, &count), Null, "outputs");
    EXPECT(CNTK_GetModelOutputsInfo(model, &variables, NULL), Null, "numOutputs");
    CNTK_ReleaseModel(NULL);
    CNTK_ReleaseArray(NULL);
    CNTK_CleanVariable(NULL);
    CNTK_CleanValue(NULL);
    CNTK_CleanShape(NULL);
}

static const CNTK_Variable X = {.name = "x"};
static const CNTK_Variable Classes = {.name = "classes"};
static const bool Reset[] = {true, true};

static CNTK_StatusCode Feed(CNTK_ModelHandle model, uint32_t* dimensions, uint32_t rank, float* data)
{
    CNTK_Value* results = NULL;
    const CNTK_Value value = {{dimensions, rank}, data};
    const CNTK_StatusCode status = CNTK_EvaluateSequence(model, &X, &value, Reset, 1, &Classes, 1, &results);
    assert(results == NULL);
    return status;
}

static void CheckEvaluation(CNTK_ModelHandle model)
{
    float data[6] = {0};
    const CNTK_Value value = {{(uint32_t[]){3}, 1}, data};
    CNTK_Value* results = NULL;
    EXPECT(CNTK_EvaluateSequence(NULL, &X, &value, Reset, 1, &Classes, 1, &results), NoModel, "model");
    EXPECT(CNTK_EvaluateSequence(model, NULL, &value, Reset, 1, &Classes, 1, &results), Null, "inputs");
    EXPECT(CNTK_EvaluateSequence(model, &X, NULL, Reset, 1, &Classes, 1, &results), Null, "inputValues");
    EXPECT(CNTK_EvaluateSequence(model, &X, &value, NULL, 1, &Classes, 1, &results), Null, "inputResetFlags");
    EXPECT(CNTK_EvaluateSequence(model, &X, &value, Reset, 1, NULL, 1, &results), Null, "outputs");
    EXPECT(CNTK_EvaluateSequence(model, &X, &value, Reset, 1, &Classes, 1, NULL), Null, "outputValues");
    EXPECT(CNTK_EvaluateSequence(model, &(CNTK_Variable){0}, &value, Reset, 1, &Classes, 1, &results), Null, "name");
    EXPECT(CNTK_EvaluateSequence(model, NULL, NULL, NULL, 0, &Classes, 1, &results), Failure, "no value was given");
    EXPECT(CNTK_EvaluateSequence(model, &X, &value, Reset, 1, NULL, 0, &results), Failure, "no output");
    EXPECT(CNTK_EvaluateSequence(model, &X, &value, Reset, 1, &X, 1, &results), Failure, "'classes', 'hidden'");
    EXPECT(CNTK_EvaluateSequence(model, (CNTK_Variable[]){X, X}, (CNTK_Value[]){value, value}, Reset, 2, &Classes, 1,
                                 &results),
           Failure, "the call has 2");
    EXPECT(CNTK_EvaluateSequence(model, &X, &value, &(bool){false}, 1, &Classes, 1, &results), Failure, "no state");

    EXPECT(Feed(model, NULL, 1, data), Null, "shape.value");
    EXPECT(Feed(model, (uint32_t[]){3}, 1, NULL), Null, "data");
    EXPECT(Feed(model, NULL, 0, data), Failure, "has the shape []");
    EXPECT(Feed(model, (uint32_t[]){3, 0}, 2, data), Failure, "has the shape [3 x 0]");
    EXPECT(Feed(model, (uint32_t[]){2, 3}, 2, data), Failure, "must begin with the variable's");
    EXPECT(Feed(model, (uint32_t[]){3, 0xFFFFFFFD}, 2, data), Failure, "open dimension");
    EXPECT(Feed(model, (uint32_t[]){3, 1U << 31, 1U << 31, 1U << 31}, 4, data), Failure, "too many elements");

    float room[2];
    CNTK_Value buffer = {{NULL, 0}, NULL};
    results = &buffer;
    EXPECT(CNTK_EvaluateSequence(model, &X, &value, Reset, 1, &Classes, 1, &results), Null, "data");
    buffer = (CNTK_Value){{(uint32_t[]){1}, 1}, room};
    EXPECT(CNTK_EvaluateSequence(model, &X, &value, Reset, 1, &Classes, 1, &results), Failure, "[2 x 1 x 1]");
    buffer.shape.value[0] = 0;
    EXPECT(CNTK_EvaluateSequence(model, &X, &value, Reset, 1, &Classes, 1, &results), Failure, "[2 x 1 x 1]");
    buffer.shape.value[0] = 2;
    EXPECT(CNTK_EvaluateSequence(model, &X, &value, Reset, 1, &Classes, 1, &results), Success, "");
    assert(results == &buffer && room[0] + room[1] > 0.999F && room[0] + room[1] < 1.001F);
}

int main(int argc, char** argv)
{
    assert(argc == 2);
    CheckLoading(argv[1], argv[0]);
    CNTK_ModelHandle model;
    EXPECT(CNTK_LoadModel(argv[1], &(CNTK_DeviceDescriptor){CNTK_DeviceKind_CPU, 0}, &model), Success, "");
    CheckHandles(model);
    CheckEvaluation(model);
    CNTK_ReleaseModel(model);
    return EXIT_SUCCESS;
}
