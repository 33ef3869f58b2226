# What differs between x86-64 and aarch64, and the instruction sets for which Highway compiles each kernel.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
    # The kernels keep tiles of vectors in arrays, which SVE's sizeless vectors do not allow. NEON loses nothing on Grace
    # and Graviton, where SVE runs on the same four 128-bit units, and it gives all Arm processors the same bits.
    set(unusedTargets HWY_SVE HWY_SVE2 HWY_SVE_256 HWY_SVE2_128)
    # Every such processor has NEON, so there is nothing to choose at run time. Only the second macro keeps Highway from
    # giving its vectors target attributes, with which GCC cannot inline their constructors into std::array's.
    target_compile_definitions(lockstep_internals INTERFACE HWY_COMPILE_ONLY_STATIC TOOLCHAIN_MISS_SYS_AUXV_H)
    # Code outside the kernels then parses, initializes and schedules as it does on x86-64, whose baseline has no FMA.
    target_compile_options(lockstep_internals INTERFACE -fsigned-char -ffp-contract=off)
else()
    # SSSE3 is too old to be worth compiling, and the kernels use nothing that the later versions of AVX-512 add.
    set(unusedTargets HWY_SSSE3)
    if(Highway_VERSION VERSION_GREATER_EQUAL 1.1)
        list(APPEND unusedTargets "(HWY_AVX3-1)") # Each later set has a lower bit.
    endif()
endif()
list(JOIN unusedTargets "|" unusedTargets)
target_compile_definitions(lockstep_internals INTERFACE HWY_DISABLED_TARGETS=${unusedTargets})
