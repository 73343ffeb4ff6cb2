# Run with -P. Writes OUTPUT: a C++ initializer {"name", "text"} for each of FILES, named from ROOT.

set(initializers "")
foreach(file ${FILES})
  file(READ ${file} text)
  file(RELATIVE_PATH name ${ROOT} ${file})
  string(APPEND initializers "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${initializers}")
