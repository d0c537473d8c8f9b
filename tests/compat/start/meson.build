cases = {
}
