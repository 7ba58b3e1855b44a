# cmake -DOUTPUT=... -P: joins this folder's files, and defines pageOpening() and pageClosing() of
# InspectPage.h. The page's security policy allows the style and the script by their digests alone.

# SHA-256 in base 64, where three hexadecimal digits make two letters.
function(digest text result)
  set(letters "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")
  string(SHA256 digits "${text}")
  set(encoded "")
  foreach(place RANGE 0 63 3)
    string(SUBSTRING "${digits}00" ${place} 3 three)
    foreach(half "0x${three} >> 6" "0x${three} & 63")
      math(EXPR index "${half}")
      string(SUBSTRING ${letters} ${index} 1 letter)
      string(APPEND encoded ${letter})
    endforeach()
  endforeach()
  string(SUBSTRING ${encoded} 0 43 encoded)
  set(${result} "sha256-${encoded}=" PARENT_SCOPE)
endfunction()

file(READ ${CMAKE_CURRENT_LIST_DIR}/page.css STYLE)
set(SCRIPT "\"use strict\";\n")
foreach(name text model selection summary floor graph timeline memory details main)
  file(READ ${CMAKE_CURRENT_LIST_DIR}/${name}.js part)
  string(APPEND SCRIPT "${part}")
endforeach()
digest("${STYLE}" STYLE_DIGEST)
digest("${SCRIPT}" SCRIPT_DIGEST)

# The data's place ends one function and begins the other.
set(DATA ")page\"; }\nstd::string_view pageClosing() { return R\"page(")
file(READ ${CMAKE_CURRENT_LIST_DIR}/page.html page)
string(CONFIGURE "${page}" page @ONLY)
file(WRITE ${OUTPUT} "#include <string_view>\nnamespace mpk::cli {\n"
     "std::string_view pageOpening() { return R\"page(${page})page\"; }\n}\n")
