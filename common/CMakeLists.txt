add_library(poold_common STATIC
  base64.cpp fd.cpp line_buffer.cpp paths.cpp random.cpp send_buffer.cpp shell.cpp text.cpp time.cpp units.cpp unix_socket.cpp)
