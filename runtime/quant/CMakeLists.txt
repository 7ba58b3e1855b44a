mpk_library(MpkQuant SOURCES Packing.cpp Rounding.cpp StoredFormat.cpp StoredMatrix.cpp
            LINKS MpkFormats)
