add_library(lockstep_internals INTERFACE)
target_include_directories(lockstep_internals INTERFACE . ../Include)
target_include_directories(lockstep_internals SYSTEM INTERFACE
    ${LOCKSTEP_ONEDNN_INCLUDE} ${LOCKSTEP_FAST_FLOAT_INCLUDE} ${LOCKSTEP_XXHASH_INCLUDE})
include(Processors.cmake)
# ONNX and gRPC need the full protobuf library, and the lite one must not be loaded beside that.
target_link_libraries(lockstep_internals INTERFACE
    Boost::headers fmt::fmt OpenMP::OpenMP_CXX PkgConfig::Highway PkgConfig::OpenBlas Threads::Threads
    protobuf::libprotobuf ${LOCKSTEP_ONEDNN_LIBRARY} ${CMAKE_DL_LIBS})

# A layer includes only those before it. Tests/Project/layers.py checks this against the list.
set(LOCKSTEP_LAYERS Base Tensor Kernels IR Dictionary Graph Ops Values Backends Collectives Compiler Runtime Execution
    Onnx Serialization Readers
    Gradients Learners Distributed Progress Training Checkpoints Sessions
    Layers CInterface CudaModule BrainScript Tools)
set(LOCKSTEP_LAYERS ${LOCKSTEP_LAYERS} PARENT_SCOPE)

# The object files that every build has.
add_library(lockstep_core INTERFACE)
target_link_libraries(lockstep_core INTERFACE lockstep_internals)

# All of the library's object files. Tests of the internals link these, because the shared library hides its symbols.
add_library(lockstep_objects INTERFACE)
target_link_libraries(lockstep_objects INTERFACE lockstep_core)

# lockstep_add_objects(TARGET SOURCE...) compiles some of the library's sources.
function(lockstep_add_objects target)
    add_library(${target} OBJECT ${ARGN})
    target_link_libraries(${target} PRIVATE lockstep_internals)
    target_compile_options(${target} PRIVATE -Wconversion)
    set_target_properties(${target} PROPERTIES
        POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
        UNITY_BUILD ${LOCKSTEP_UNITY} UNITY_BUILD_BATCH_SIZE 32)
endfunction()

# Makes each folder of the target a batch, so that an edit in one folder does not compile the others again.
function(lockstep_batch_by_folder target)
    get_target_property(sources ${target} SOURCES)
    foreach(source IN LISTS sources)
        string(REGEX REPLACE ".*/Source/[^/]*/(.*)/[^/]*$" "\\1" folder ${source})
        if(NOT folder STREQUAL source)
            string(MAKE_C_IDENTIFIER ${folder} folder)
            set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
        endif()
    endforeach()
    set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
endfunction()

# lockstep_add_part(PART FOLDER TARGET) adds the folder of an optional part, as TARGET. A build without the part gets
# only the folder's Absent.cpp, whose functions throw. That always has the target TARGET_absent, for tests and linters.
function(lockstep_add_part part folder target)
    lockstep_add_objects(${target}_absent ${folder}/Absent.cpp)
    target_compile_definitions(${target}_absent PRIVATE LOCKSTEP_WITHOUT_PART="${LOCKSTEP_WITHOUT_${part}}")
    set_target_properties(${target}_absent PROPERTIES EXCLUDE_FROM_ALL ON UNITY_BUILD OFF)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    list(FILTER sources EXCLUDE REGEX "/Absent\\.cpp$")
    if(LOCKSTEP_HAS_${part})
        lockstep_add_objects(${target} ${sources})
        target_link_libraries(${target} PRIVATE lockstep_uses_${part})
        target_link_libraries(lockstep_objects INTERFACE $<LINK_ONLY:lockstep_uses_${part}>)
    else()
        set(target ${target}_absent)
    endif()
    target_sources(lockstep_objects INTERFACE $<TARGET_OBJECTS:${target}>)
endfunction()

lockstep_add_part(IMAGES Readers/Images/Formats lockstep_ImageFormats)
lockstep_add_part(GLOO Collectives/Gloo lockstep_Gloo)
lockstep_add_part(ONNX Onnx lockstep_Onnx)
if(LOCKSTEP_HAS_ONNX)
    lockstep_batch_by_folder(lockstep_Onnx)
    target_compile_options(lockstep_Onnx PRIVATE -O0) # It only translates graphs, and copies weights in whole blocks.
endif()

add_custom_target(lockstep_schemas)

foreach(layer IN LISTS LOCKSTEP_LAYERS)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cpp)
    list(FILTER sources EXCLUDE REGEX "/Source/(Backends/Cuda|Collectives/Nccl|CudaModule)/[^/]*$")
    list(FILTER sources EXCLUDE REGEX "/Source/(BrainScript|Collectives/Gloo|Onnx|Readers/Images/Formats|Tools)/")
    if(NOT sources)
        continue()
    endif()
    lockstep_add_objects(lockstep_${layer} ${sources})
    target_sources(lockstep_core INTERFACE $<TARGET_OBJECTS:lockstep_${layer}>)

    # A layer includes the header that protoc generates from Name.proto as <Name.pb.h>.
    file(GLOB schemas CONFIGURE_DEPENDS ${layer}/*.proto)
    if(schemas)
        protobuf_generate_cpp(generated headers ${schemas})
        target_sources(lockstep_${layer} PRIVATE ${generated})
        target_include_directories(lockstep_${layer} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
        set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS -w)
        add_custom_target(lockstep_${layer}_schemas DEPENDS ${headers})
        add_dependencies(lockstep_${layer} lockstep_${layer}_schemas)
        add_dependencies(lockstep_schemas lockstep_${layer}_schemas)
    endif()
endforeach()

# Only this layer depends on which MPI is used.
target_link_libraries(lockstep_Collectives PRIVATE MPI::MPI_CXX)
target_link_libraries(lockstep_core INTERFACE $<LINK_ONLY:MPI::MPI_CXX>)

lockstep_batch_by_folder(lockstep_Backends)

# The Layers folder only builds graphs, so optimizing it would gain nothing.
target_compile_options(lockstep_Layers PRIVATE -O0)

# GPU kernels are compiled from the text of these headers.
foreach(header UpdateRules Quantization Alignment)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS Kernels/${header}.h)
    file(READ Kernels/${header}.h text)
    string(REPLACE "#pragma once" "" text "${text}")
    configure_file(Backends/Gpu/KernelText.cpp.in ${header}Text.cpp @ONLY)
    target_sources(lockstep_Backends PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${header}Text.cpp)
endforeach()

# The module's name contains the version, because it shares internal types with the library and must match it exactly.
set(cudaModule liblockstep-cuda-${PROJECT_VERSION})
set_source_files_properties(Tensor/GpuLoader.cpp PROPERTIES COMPILE_DEFINITIONS
    "LOCKSTEP_CUDA_MODULE=\"${cudaModule}.so\";LOCKSTEP_WITHOUT_PART=\"${LOCKSTEP_WITHOUT_CUDA}\"")

# The library reaches gRPC only through the launcher's gateway, so its link is always built.
if(NOT LOCKSTEP_HAS_GRPC)
    set_source_files_properties(Collectives/Grpc/GrpcLink.cpp PROPERTIES
        COMPILE_DEFINITIONS LOCKSTEP_WITHOUT_PART="${LOCKSTEP_WITHOUT_GRPC}")
endif()

# Without contraction an update gives the same bits with and without FMA, so replicas on unlike processors stay equal.
# The other two let the compiler vectorize square roots and selections.
set_source_files_properties(Backends/Cpu/Quantization.cpp Backends/Cpu/Simd.cpp Backends/Cpu/Updates.cpp PROPERTIES
    COMPILE_OPTIONS "-ffp-contract=off;-fno-math-errno;-fno-trapping-math")

# Highway includes each of these sources once for every instruction set, which does not work inside a unity batch.
set_source_files_properties(
    Backends/Cpu/ElementLoops.cpp Backends/Cpu/Products/Panel.cpp
    Backends/Cpu/Convolutions/DepthwiseLoops.cpp Backends/Cpu/PoolingLoops.cpp Backends/Cpu/ChainLoop.cpp
    Backends/Cpu/Convolutions/WinogradTransforms.cpp Backends/Cpu/Simd.cpp Backends/Cpu/Updates.cpp
    Backends/Cpu/Attention/AttentionLoops.cpp Backends/Cpu/LayerNorm.cpp
    Readers/Htk/ByteOrder.cpp Readers/Text/PlainNumbers.cpp Backends/Cpu/Products/FewRows.cpp
    PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_library(lockstep SHARED)
add_library(Lockstep::Lockstep ALIAS lockstep)
target_link_libraries(lockstep PRIVATE lockstep_objects)
target_include_directories(lockstep INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/Include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(lockstep INTERFACE cxx_std_14)

# The library must never be unloaded, because exit handlers and MPI call back into it.
target_link_options(lockstep PRIVATE
    LINKER:-z,nodelete LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Packaging/exports.map)
set_target_properties(lockstep PROPERTIES
    EXPORT_NAME Lockstep
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    INSTALL_RPATH_USE_LINK_PATH ON
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/Packaging/exports.map)

if(LOCKSTEP_BUILD_TOOLS)
    add_subdirectory(BrainScript)
    add_subdirectory(Tools)
endif()
if(LOCKSTEP_HAS_CUDA)
    add_subdirectory(CudaModule)
else()
    # The library would load the module that an earlier configuration has left beside it.
    file(REMOVE ${CMAKE_CURRENT_BINARY_DIR}/${cudaModule}.so)
endif()
