# Sets ktune_missing to a message if a library is not there.
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
    pkg_check_modules(ktune_zmq QUIET IMPORTED_TARGET libzmq>=4.3)
    pkg_check_modules(ktune_sodium QUIET IMPORTED_TARGET libsodium)
    # Version 6 has a new name.
    pkg_search_module(ktune_msgpack QUIET IMPORTED_TARGET msgpack-c msgpack>=4)
endif()

set(ktune_missing "")
foreach(ktune_library zmq msgpack sodium)
    if(NOT ktune_${ktune_library}_FOUND)
        string(APPEND ktune_missing "pkg-config does not find the ${ktune_library} library. ")
    endif()
endforeach()
if(ktune_missing)
    string(APPEND ktune_missing "On Debian: apt install pkg-config libzmq3-dev libmsgpack-dev libsodium-dev")
endif()
