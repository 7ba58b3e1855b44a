mpk_library(MpkVerify
            SOURCES Deadlock.cpp Form.cpp HazardReport.cpp Hazards.cpp Peers.cpp Precedence.cpp
                    Replay.cpp ScheduleJson.cpp Verifier.cpp WriterMap.cpp Zone.cpp
            LINKS MpkSupport)
