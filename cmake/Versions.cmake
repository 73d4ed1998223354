# The minor versions of XGBoost that there is a plugin for. scripts/try-xgboost writes a new entry.
#
# Each has the release whose headers it is built with, and the hash of that source distribution.
# FOLDERS are under plugin/versions and plugin/internals, and all their sources are compiled. WORDS are
# the sizes of the virtual tables that plugin/load/attach.cc names, or 0 for one that is not there.
sapwood_series(3.2.0 99b0e9a2a64896cdaf509c5e46372d336c692406646d20f2af505003c0c5d70d
               FOLDERS v3_2 until_3_3 until_3_4 WORDS 49 28 17 20 12 10 11)
sapwood_series(3.3.0 58bcb8a4cace648cdab7b94fa4f16d2c9ff26d90dd4d26907168106fa06d8746
               FOLDERS v3_3 until_3_3 until_3_4 since_3_3 WORDS 49 28 17 20 12 10 11)
sapwood_series(3.4.1 6968a4c71efdfa859df0dfcad0d99211c95c28c4ffd6aecff46efff77d18026a
               FOLDERS v3_4 until_3_4 since_3_3 since_3_4 WORDS 49 28 16 20 10 10 12)
sapwood_series(3.5.0 fe9fc8385e1857db2aa06c80f5f572295cabed4bf4f8d3ed2bb7b04cc3731926
               FOLDERS v3_5 since_3_3 since_3_4 WORDS 46 27 16 20 10 10 0)
