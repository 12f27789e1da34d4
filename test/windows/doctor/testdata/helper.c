// A DLL on which a driver depends.
__declspec(dllexport) int get_helper_value(void) {
  return 1;
}
