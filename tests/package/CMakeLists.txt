# gpufuse as an app's build meets it.
gpufuse_add_user_test(package_installed installed.sh)
gpufuse_add_user_test(package_rebuilds_ninja rebuilds.sh Ninja)

# These try the build's rules, not its code, so sanitizers would add nothing.
if(NOT GPUFUSE_SANITIZE)
  gpufuse_add_user_test(package_rebuilds_make rebuilds.sh "Unix Makefiles")
  gpufuse_add_user_test(package_archive archive.sh)
  gpufuse_add_user_test(package_fetched fetched.sh)
endif()
