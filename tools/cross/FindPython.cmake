# Stands in for CMake's own module, which would have to run the other platform's Python.
# tools/wheels.py gives the headers, the version and, for Windows, the folder of libraries.
set(Python_FOUND TRUE)
set(Python_INTERPRETER_ID Python)
set(Python_VERSION ${TARGET_PYTHON_VERSION})
set(Python_INCLUDE_DIRS ${TARGET_PYTHON_HEADERS})
set(SKBUILD_SOABI ${TARGET_PYTHON_SOABI})
set(NB_SUFFIX ${TARGET_PYTHON_SUFFIX})
set(NB_SUFFIX_S ${TARGET_PYTHON_SUFFIX})

add_executable(Python::Interpreter IMPORTED)
set_target_properties(Python::Interpreter PROPERTIES IMPORTED_LOCATION ${Python_EXECUTABLE})
foreach(kind Module SABIModule)
  add_library(Python::${kind} INTERFACE IMPORTED)
  if(WIN32)
    target_link_libraries(Python::${kind} INTERFACE ${TARGET_PYTHON_LIBRARY})
    target_compile_definitions(Python::${kind} INTERFACE MS_WIN64)
  endif()
endforeach()
