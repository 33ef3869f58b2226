// HTK's speech formats are not supported. Their functions exist so that programs compile, and throw when called.
#include "Base/Errors.h"
#include "Lockstep/Deserializers.h"

namespace CNTK
{
namespace
{
[[noreturn]] void RefuseHtk(std::string_view function)
{
    lockstep::ThrowLogicError("{} is not supported: HTK's formats are out of scope for now, so write the data as a CTF "
                              "or CBF file",
                              function);
}
} // namespace

Deserializer HTKFeatureDeserializer(const std::vector<HTKFeatureConfiguration>& /*streams*/)
{
    RefuseHtk("HTKFeatureDeserializer");
}

Deserializer HTKMLFDeserializer(const std::wstring& /*streamName*/, const std::wstring& /*labelMappingFile*/,
                                size_t /*dimension*/, const std::vector<std::wstring>& /*mlfFiles*/,
                                bool /*phoneBoundaries*/)
{
    RefuseHtk("HTKMLFDeserializer");
}

Deserializer HTKMLFBinaryDeserializer(const std::wstring& /*streamName*/, const std::vector<std::wstring>& /*mlfFiles*/,
                                      size_t /*dimension*/)
{
    RefuseHtk("HTKMLFBinaryDeserializer");
}

Deserializer LatticeDeserializer(const std::wstring& /*streamName*/, const std::wstring& /*latticeIndexFile*/)
{
    RefuseHtk("LatticeDeserializer");
}
} // namespace CNTK
