# Shows the system what is staged under /opt/gemmtune. The service is installed, but not enabled.

set(root ${CPACK_TEMPORARY_DIRECTORY})

function(link path target)
  cmake_path(GET path PARENT_PATH directory)
  file(MAKE_DIRECTORY ${root}${directory})
  file(CREATE_LINK ${CPACK_PACKAGING_INSTALL_PREFIX}/${target} ${root}${path} SYMBOLIC)
endfunction()

link(/usr/bin/gemmtune bin/gemmtune)
link(/usr/share/doc/gemmtune share/doc/gemmtune)
link(/usr/share/bash-completion/completions/gemmtune share/bash-completion/completions/gemmtune)
link(/usr/share/zsh/vendor-completions/_gemmtune share/zsh/site-functions/_gemmtune)
link(/usr/share/fish/vendor_completions.d/gemmtune.fish share/fish/vendor_completions.d/gemmtune.fish)
file(WRITE ${root}/usr/lib/python3/dist-packages/gemmtune.pth
     "${CPACK_PACKAGING_INSTALL_PREFIX}/python\n")

set(systemd ${CMAKE_CURRENT_LIST_DIR}/../deploy/systemd)
file(COPY ${systemd}/gemmtune.service DESTINATION ${root}/lib/systemd/system)
file(COPY ${systemd}/server.toml DESTINATION ${root}/etc/gemmtune)
