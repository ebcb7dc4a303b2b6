include(CMakePackageConfigHelpers)

install(TARGETS poold poolctl COMPONENT runtime)
configure_file(systemd/poold.service.in system/poold.service @ONLY)
configure_file(systemd/user/poold.service.in user/poold.service @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/system/poold.service systemd/poold.socket
        DESTINATION lib/systemd/system COMPONENT runtime)
install(FILES ${PROJECT_BINARY_DIR}/user/poold.service systemd/user/poold.socket
        DESTINATION lib/systemd/user COMPONENT runtime)
install(FILES systemd/poold.sysusers DESTINATION lib/sysusers.d RENAME poold.conf COMPONENT runtime)
install(FILES LICENSE systemd/poold.toml TYPE DOC COMPONENT runtime)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/poold)
write_basic_package_version_file(poold-config-version.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS poold_daemon poold_core poold_parser poold_proto poold_common EXPORT poold COMPONENT library)
install(EXPORT poold NAMESPACE poold:: FILE poold-targets.cmake DESTINATION ${package_dir} COMPONENT library)
install(FILES cmake/poold-config.cmake cmake/dependencies.cmake ${PROJECT_BINARY_DIR}/poold-config-version.cmake
        DESTINATION ${package_dir} COMPONENT library)
install(DIRECTORY daemon/include/poold TYPE INCLUDE COMPONENT library)
