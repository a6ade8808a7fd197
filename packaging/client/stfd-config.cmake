# find_package(stfd) gives the target stfd::stfd.
if(NOT TARGET stfd::stfd)
  get_filename_component(_stfd_lib "${CMAKE_CURRENT_LIST_DIR}/../.." REALPATH)
  get_filename_component(_stfd_prefix "${_stfd_lib}" DIRECTORY)
  add_library(stfd::stfd SHARED IMPORTED)
  set_target_properties(stfd::stfd PROPERTIES
    IMPORTED_LOCATION "${_stfd_lib}/libstfd.so.0"
    IMPORTED_SONAME libstfd.so.0
    INTERFACE_INCLUDE_DIRECTORIES "${_stfd_prefix}/include"
    INTERFACE_COMPILE_FEATURES cxx_std_20)
  unset(_stfd_lib)
  unset(_stfd_prefix)
endif()
