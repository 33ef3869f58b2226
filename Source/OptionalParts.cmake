# The parts that a build can leave out. Each has an option LOCKSTEP_<PART>, which is ON, OFF, or AUTO to build the part
# if its libraries are found. For the rest of the build, this file sets:
#
#   LOCKSTEP_HAS_<PART>      whether the part is built
#   LOCKSTEP_WITHOUT_<PART>  the sentence that tells a user of a build without the part how to get it
#   lockstep_uses_<PART>     a target with the part's libraries, which exists only if the part is built
set(LOCKSTEP_PARTS IMAGES GLOO ONNX GRPC CUDA)

# lockstep_optional_part(PART TITLE PACKAGES) calls lockstep_find_<PART>. That macro sets `needed` to the variables that
# are true if all was found, `libraries` to what must be linked, and `includes` to any further folders of headers.
function(lockstep_optional_part part title packages)
    set(option LOCKSTEP_${part})
    set(${option} AUTO CACHE STRING "Build with ${title}: ON, OFF, or AUTO to do so if its libraries are found")
    set_property(CACHE ${option} PROPERTY STRINGS AUTO ON OFF)
    string(TOUPPER "${${option}}" choice)
    if(NOT choice MATCHES "^(AUTO|ON|OFF|YES|NO|TRUE|FALSE|Y|N|1|0)$")
        message(FATAL_ERROR "${option} is '${${option}}', but must be ON, OFF or AUTO")
    endif()

    foreach(variable needed libraries includes missing)
        set(${variable} "")
    endforeach()
    if(choice)
        cmake_language(CALL lockstep_find_${part})
    endif()
    foreach(variable IN LISTS needed)
        if(NOT ${variable})
            string(REGEX REPLACE "_FOUND$" "" variable ${variable})
            list(APPEND missing ${variable})
        endif()
    endforeach()
    list(JOIN missing ", " missing)

    set(isBuilt OFF)
    if(NOT choice)
        set(reason "${option} is ${${option}}")
    elseif(NOT missing)
        set(isBuilt ON)
        add_library(lockstep_uses_${part} INTERFACE)
        target_link_libraries(lockstep_uses_${part} INTERFACE ${libraries})
        target_include_directories(lockstep_uses_${part} SYSTEM INTERFACE ${includes})
    elseif(choice STREQUAL AUTO)
        set(reason "CMake did not find ${missing}")
    else()
        message(FATAL_ERROR "${option} is ${${option}}, but CMake did not find ${missing}. "
            "Install ${packages}, or leave ${title} out with -D${option}=OFF.")
    endif()
    if(NOT isBuilt)
        set(leftOut "${leftOut}\n     ${title}, because ${reason}. It needs ${packages}." PARENT_SCOPE)
    endif()
    set(LOCKSTEP_HAS_${part} ${isBuilt} PARENT_SCOPE)
    set(LOCKSTEP_TITLE_${part} ${title} PARENT_SCOPE)
    set(LOCKSTEP_WITHOUT_${part}
        "Lockstep was built without ${title}: install ${packages}, and build Lockstep with -D${option}=ON" PARENT_SCOPE)
endfunction()

macro(lockstep_find_IMAGES)
    find_package(JPEG QUIET)
    find_package(PNG QUIET)
    find_package(pugixml QUIET)
    pkg_check_modules(Exif QUIET IMPORTED_TARGET libexif)
    pkg_check_modules(Zip QUIET IMPORTED_TARGET libzip)
    set(needed JPEG_FOUND PNG_FOUND pugixml_FOUND Exif_FOUND Zip_FOUND)
    set(libraries JPEG::JPEG PNG::PNG pugixml::pugixml PkgConfig::Exif PkgConfig::Zip)
endmacro()

macro(lockstep_find_GLOO)
    # Gloo's CMake package would also require Redis and InfiniBand.
    find_library(LOCKSTEP_GLOO_LIBRARY gloo)
    find_path(LOCKSTEP_GLOO_INCLUDE gloo/context.h)
    set(needed LOCKSTEP_GLOO_LIBRARY LOCKSTEP_GLOO_INCLUDE)
    set(libraries ${LOCKSTEP_GLOO_LIBRARY})
    set(includes ${LOCKSTEP_GLOO_INCLUDE})
endmacro()

macro(lockstep_find_ONNX)
    find_package(ONNX QUIET)
    set(needed ONNX_FOUND)
    # Newer releases put their targets in a namespace.
    set(libraries $<IF:$<TARGET_EXISTS:ONNX::onnx>,ONNX::onnx,onnx>)
endmacro()

macro(lockstep_find_GRPC)
    # gRPC's CMake package fails, even when it is optional, unless the plug-ins for all languages are installed.
    pkg_check_modules(Grpc QUIET IMPORTED_TARGET grpc++)
    find_program(LOCKSTEP_GRPC_PLUGIN grpc_cpp_plugin)
    find_package(OpenSSL 3 QUIET COMPONENTS Crypto)
    set(needed Grpc_FOUND LOCKSTEP_GRPC_PLUGIN OPENSSL_FOUND)
    set(libraries PkgConfig::Grpc OpenSSL::Crypto)
endmacro()

# The build needs only NVIDIA's headers, because kernels are compiled and libraries are loaded at run time.
macro(lockstep_find_CUDA)
    foreach(header cuda.h cublas_v2.h nvrtc.h cudnn.h nccl.h)
        string(MAKE_C_IDENTIFIER LOCKSTEP_INCLUDE_${header} folder)
        find_path(${folder} ${header}
            HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES include)
        set(${header} ${${folder}})
        list(APPEND needed ${header})
        list(APPEND includes ${${folder}})
    endforeach()
endmacro()

set(leftOut "")
lockstep_optional_part(IMAGES images "the packages libjpeg-dev, libpng-dev, libexif-dev, libzip-dev and libpugixml-dev")
lockstep_optional_part(GLOO Gloo "the package libgloo-dev")
lockstep_optional_part(ONNX ONNX "the package libonnx-dev")
lockstep_optional_part(GRPC gRPC "the packages libgrpc++-dev, protobuf-compiler-grpc and libssl-dev")
lockstep_optional_part(CUDA CUDA "NVIDIA's CUDA toolkit, cuDNN and NCCL")
if(leftOut)
    message(STATUS "Lockstep leaves out these parts (the packages are Debian's):${leftOut}")
endif()
# Having no CUDA at all is normal, but a toolkit that lacks one header is probably a mistake.
if(LOCKSTEP_CUDA AND LOCKSTEP_INCLUDE_cuda_h AND NOT LOCKSTEP_HAS_CUDA)
    message(WARNING "There is a CUDA toolkit, but Lockstep leaves out these parts:${leftOut}")
endif()
