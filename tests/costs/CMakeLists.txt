# `./dev fit`, and its tests.
add_library(costs STATIC cases.c fit.c least_squares.c measure.c report.c timings.c)
target_link_libraries(costs PUBLIC gpufusec_driver)

add_executable(fit_costs main.c)
target_link_libraries(fit_costs PRIVATE costs)

gpufuse_add_cmocka_test(costs_fit SOURCES test_fit.c LIBRARIES costs)
target_include_directories(test_costs_fit PRIVATE ${PROJECT_SOURCE_DIR}/tests)
gpufuse_add_test(costs_command bash ${CMAKE_CURRENT_SOURCE_DIR}/command.sh $<TARGET_FILE_DIR:fit_costs>)
