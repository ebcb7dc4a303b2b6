include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME runtime)

install(TARGETS poold poolctl)
install(FILES systemd/poold.toml deploy/alerts.yml TYPE DOC)
install(FILES client/completions/poolctl.bash DESTINATION share/bash-completion/completions RENAME poolctl)
install(FILES client/completions/_poolctl DESTINATION share/zsh/site-functions)
install(FILES client/completions/poolctl.fish DESTINATION share/fish/vendor_completions.d)
install(FILES systemd/poold.sysusers DESTINATION lib/sysusers.d RENAME poold.conf)

# The units name the programs, and the prefix is known only when installing.
foreach(kind system user)
  install(CODE "
    cmake_path(APPEND CMAKE_INSTALL_PREFIX \"${CMAKE_INSTALL_BINDIR}\" OUTPUT_VARIABLE BINDIR)
    configure_file(\"${PROJECT_SOURCE_DIR}/systemd/${kind}/poold.service.in\"
                   \"${PROJECT_BINARY_DIR}/${kind}/poold.service\" @ONLY)")
  install(FILES ${PROJECT_BINARY_DIR}/${kind}/poold.service systemd/${kind}/poold.socket DESTINATION lib/systemd/${kind})
endforeach()

find_program(POOLD_LOWDOWN lowdown)
function(install_man_page source name section summary)
  set(page ${PROJECT_BINARY_DIR}/${name}.${section})
  add_custom_command(OUTPUT ${page} DEPENDS docs/${source} scripts/man-page VERBATIM
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/man-page ${PROJECT_SOURCE_DIR}/docs/${source} ${page} ${summary})
  add_custom_target(man-${name} ALL DEPENDS ${page})
  install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endfunction()
if(POOLD_LOWDOWN)
  install_man_page(commands.md poolctl 1 "give jobs to poold, and show and control them")
  install_man_page(daemon.md poold 1 "a durable task runner")
  install_man_page(config.md poold.toml 5 "the config of poold")
endif()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/poold)
write_basic_package_version_file(poold-config-version.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS poold_daemon poold_core poold_parser poold_proto poold_common EXPORT poold)
install(EXPORT poold NAMESPACE poold:: FILE poold-targets.cmake DESTINATION ${package_dir})
configure_file(cmake/poold-config.cmake.in poold-config.cmake @ONLY)
install(FILES cmake/dependencies.cmake ${PROJECT_BINARY_DIR}/poold-config.cmake
              ${PROJECT_BINARY_DIR}/poold-config-version.cmake
        DESTINATION ${package_dir})
install(DIRECTORY daemon/include/poold TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
