from tools.reference.files import write_all

write_all()
