add_executable(Trainee Trainee.cpp)
target_include_directories(Trainee PRIVATE ..)
target_link_libraries(Trainee PRIVATE Lockstep::Lockstep)
target_compile_options(Trainee PRIVATE -O0)

function(launcher_test suite)
    string(REGEX REPLACE "(.)([A-Z])" "\\1-\\2" name ${suite})
    string(TOLOWER ${name} name)
    lockstep_test(NAME launcher/${name} USES_MPI ${ARGN} ENVIRONMENT OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=1
        COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/launcher.py ${suite}
            $<TARGET_FILE:lockstep_tool> $<TARGET_FILE:Trainee>)
endfunction()

foreach(suite Keys Processes Hosts Training Check Elastic Torchrun RayMistakes GlobusMistakes)
    launcher_test(${suite})
endforeach()
if(LOCKSTEP_MPI STREQUAL mpich)
    launcher_test(MpichHosts)
endif()
foreach(suite ElasticProof TorchrunProof Ray RayLosses Globus)
    launcher_test(${suite} SLOW TIMEOUT 900)
endforeach()

add_executable(SiteTrainee SiteTrainee.cpp)
target_link_libraries(SiteTrainee PRIVATE Lockstep::Lockstep)
target_compile_options(SiteTrainee PRIVATE -O0)
foreach(suite GrpcMistakes GrpcTraining GrpcData GrpcFailures GrpcTrust)
    launcher_test(${suite})
endforeach()
launcher_test(GrpcLosses SLOW)

# lockstep_test_at_sites(NAME WORKERS,WORKERS... COMMAND...)
function(lockstep_test_at_sites name sites)
    lockstep_test(NAME ${name} ENVIRONMENT OMP_NUM_THREADS=1 COMMAND ${LOCKSTEP_PYTHON}
        ${CMAKE_CURRENT_SOURCE_DIR}/at_sites.py $<TARGET_FILE:lockstep_tool> ${sites} ${ARGN})
endfunction()
lockstep_test_at_sites(contract/grpc 1,1,1 $<TARGET_FILE:unit-tests> --run_test=Contract)
lockstep_test_at_sites(contract/grpc/two-levels 2,1,2 $<TARGET_FILE:unit-tests> --run_test=Contract SLOW)
lockstep_test_at_sites(exact/grpc/3 1,2 $<TARGET_FILE:unit-tests> --run_test=ExactRanks SLOW)
lockstep_test_at_sites(reference/grpc/2 1,1 $<TARGET_FILE:Reference> SLOW TIMEOUT 900)
lockstep_test_at_sites(reference/grpc/3 1,2 $<TARGET_FILE:Reference>
    --run_test=AShareFor*,AccumulationEquals*,ARestore*,ADistributed*,SparseEmbeddingsSend*,EachRank*,AShuffled* SLOW)
if(TARGET federated)
    lockstep_test(NAME example/federated-grpc SLOW COMMAND ${LOCKSTEP_PYTHON}
        ${PROJECT_SOURCE_DIR}/Examples/Federated/compare.py $<TARGET_FILE:federated> ${CMAKE_CURRENT_BINARY_DIR}/federated
        --lockstep $<TARGET_FILE:lockstep_tool> --steps 0 5 --images 9000 --sweeps 2 --delay 5 --require 55)
endif()
